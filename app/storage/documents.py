"""Small JSON documents by topic and name."""

from typing import Any

from sqlalchemy import Connection, delete, insert, select

from app.storage.tables import documents


def read(connection: Connection, topic: str) -> dict[str, Any]:
    query = select(documents.c.name, documents.c.body).where(documents.c.topic == topic)
    return {row.name: row.body for row in connection.execute(query.order_by(documents.c.name))}


def put(connection: Connection, topic: str, name: str, body: Any) -> None:
    remove(connection, topic, name)
    connection.execute(insert(documents).values(topic=topic, name=name, body=body))


def remove(connection: Connection, topic: str, name: str) -> bool:
    query = delete(documents).where(documents.c.topic == topic, documents.c.name == name)
    return connection.execute(query).rowcount > 0
