"""keys"""

from typing import Annotated

import typer

from app.cli.terminal import AsJson, checked, open_shop, print_facts, print_json, print_table

commands = typer.Typer()
keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)
commands.add_typer(keys, name="keys")


@keys.command()
def create(
    role: Annotated[str, typer.Argument(help="public, read, write or admin.")],
    name: Annotated[str | None, typer.Option(help="What the key is for.")] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", help="Repeatable: the item fields and attributes that a public key may see."),
    ] = None,
    rate_limit: Annotated[
        float | None, typer.Option(help="Requests a second; for a public key, from each address.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key. It is shown this once."""
    from app.shop.keys import NewKey

    new = checked(NewKey, role=role, name=name, fields=fields, rate_limit=rate_limit)
    with open_shop() as shop:
        created = shop.keys.create(new)
    print_json(created) if as_json else print_facts(created)


@keys.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, without the first admin key, which is a setting."""
    from app.shop.keys import KeyFacts

    with open_shop() as shop:
        listed = shop.keys.listing()
    if as_json:
        print_json({"keys": listed})
    else:
        print_table(list(KeyFacts.__annotations__), [list(key.values()) for key in listed])


@keys.command()
def revoke(key_id: str) -> None:
    """Revoke a key. Running servers refuse it at once."""
    with open_shop() as shop:
        shop.keys.revoke(key_id)
    print(f"Revoked {key_id}.")


@keys.command()
def forget_secret(yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False) -> None:
    """Start afresh after losing the secret. Deletes every validity set and revokes every public key."""
    if not yes:
        typer.confirm("Delete every validity set and revoke every public key?", abort=True)
    with open_shop() as shop:
        sets, public_keys = shop.forget_secret()
    print(f"Validity sets deleted: {sets}. Public keys revoked: {public_keys}.")
