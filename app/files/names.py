"""The usual names of columns and of event types, best first, as `plain` spells them."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType

from app.records import RecordKind

Names = Mapping[str, tuple[str, ...]]


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Customer ID, customerId and CUSTOMER_ID are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name[:200]).casefold())


def names(**fields: str) -> Names:
    return MappingProxyType({field: tuple(spellings.split()) for field, spellings in fields.items()})


_USER = """userid customerid clientid memberid buyerid shopperid reviewerid accountid customernumber
    customerno custid customerkey uid kundennummer kundennr kundenid idclient idcliente customeremail email
    emailaddress buyeremail billingemail user customer client kunde cliente klant username visitorid
    userpseudoid anonymousid"""
_ITEM = """itemid sku productsku itemsku variantsku stockcode productid variantid articleid movieid bookid
    itemcode productcode itemnumber itemno productnumber productno articlenumber artikelnummer artikelnr
    artikelid produktid idproduit idproducto asin parentasin isbn ean gtin upc iid"""
_ITEM_BY_NAME = "item product article movie book artikel produkt produit producto"
_TITLE = (
    "title productname itemname producttitle itemtitle movietitle booktitle artikelname bezeichnung titel"
)
_TIME = """timestamp eventtimestamp eventtime datetime invoicedate orderdate ordertime purchasedate
    transactiondate eventdate createdat orderedat purchasedat ratedat occurredat date time ts created
    sentat unixreviewtime unixtime orderpurchasetimestamp bestelldatum rechnungsdatum zeitstempel datum zeit
    fecha"""
_PRICE = "price unitprice itemprice productprice priceeach einzelpreis preis prix precio prezzo prijs"

USUAL_COLUMNS: Mapping[RecordKind, Names] = MappingProxyType(
    {
        "events": names(
            user_id=_USER,
            item_id=f"{_ITEM} {_ITEM_BY_NAME} productname itemname itemdescription",
            type="eventtype feedbacktype event eventname action interaction interactiontype behavior type",
            timestamp=_TIME,
            time_of_day="timeofday time ordertime eventtime uhrzeit zeit heure hora",
            # Beside a quantity, a column named value holds money.
            value="quantity qty value eventvalue quantityordered units menge anzahl quantite seconds",
            price=_PRICE,
            basket_id="""basketid orderid ordernumber orderno invoiceno invoiceid invoicenumber transactionid
                cartid receiptid bestellnummer bestellnr rechnungsnummer basket order invoice transaction
                sessionid usersession session""",
            event_id="eventid",
            recommendation_id="recommendationid",
            title=f"{_TITLE} {_ITEM_BY_NAME} description itemdescription",
            status="orderstatus status",
        ),
        "ratings": names(
            user_id=_USER,
            item_id=f"{_ITEM} {_ITEM_BY_NAME}",
            rating="rating stars score overall reviewscore bookrating bewertung sterne note value eventvalue",
            timestamp=_TIME,
            time_of_day="timeofday time uhrzeit zeit heure hora",
        ),
        "items": names(
            item_id=f"{_ITEM} id {_ITEM_BY_NAME} code handle label labels",
            title=f"{_TITLE} name nom nombre {_ITEM_BY_NAME}",
            description="description productdescription itemdescription summary beschreibung",
            categories="""categories category genres genre productcategory producttype kategorie categorie
                categoria department categoryl1 level1""",
            subcategory="subcategory categoryl2 level2",
            subsubcategory="subsubcategory categoryl3 level3",
            attributes="attributes",
            price=_PRICE,
            tags="tags keywords",
            url="url link producturl permalink",
            image_url="imageurl image imagelink imagesrc images thumbnail",
            group_id="groupid itemgroupid parentid parentsku",
            available="available isavailable instock availability verfugbar",
            stock="stock stockquantity inventory bestand lagerbestand",
            ignored="ignored",
        ),
    }
)

# Each inner tuple needs one of its fields.
REQUIRED: Mapping[RecordKind, tuple[tuple[str, ...], ...]] = MappingProxyType(
    {
        "events": (("item_id",), ("user_id", "basket_id")),
        "ratings": (("item_id",), ("user_id",), ("rating",)),
        "items": (("item_id",),),
    }
)

TYPE_SYNONYMS = names(
    view="""view views viewed pageview pv productview productviewed viewitem viewproduct viewcontent
        detailview detailpageview read watch""",
    click="click clicks clicked selectitem productclicked",
    dwell="dwell dwelltime",
    download="download downloads downloaded",
    wishlist="wishlist addtowishlist productaddedtowishlist favorite favourite fav like star bookmark",
    cart="cart carts addtocart addedtocart addcart cartadd addtobasket basket productadded",
    purchase="""purchase purchases purchased buy bought order orders ordered ordercompleted transaction sale
        purchasecomplete kauf""",
    dislike="dislike disliked thumbsdown notinterested",
    **{"return": "return returns returned refund refunded retoure"},
)
