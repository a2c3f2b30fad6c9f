from app.validity.digests import digests_of

KEY = bytes(range(16))
# From `openssl mac -macopt hexkey:000102030405060708090a0b0c0d0e0f SipHash`, of the bytes 32, 33, 34, …
BY_LENGTH = {
    1: "4EE0F0226256371362A16D4F9E9D4564",
    7: "B1E7117252FF8A80E7906A4683C9B180",
    8: "E6653330AB3E0162ABEBC880276C126F",
    15: "94B86C49E6A345B01C1326423BBBC483",
    16: "60E10405CA1DC4BB334C850E255920A2",
    63: "153FBE1B9294BE8ADD71D02E22375E34",
}


def test_digests_are_those_of_openssl():
    values = [bytes(range(32, 32 + length)).decode() for length in BY_LENGTH]
    digests = [digest.astype("<u8").tobytes().hex().upper() for digest in digests_of(values, KEY)]
    assert digests == list(BY_LENGTH.values())


def test_digest_of_long_text_in_several_bytes_a_character_is_that_of_openssl():
    assert (
        digests_of(["a", "€" * 256], KEY)[1].astype("<u8").tobytes().hex().upper()
        == "1CD3587C250D1A54B97DB493F14F91E0"
    )
