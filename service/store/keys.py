"""The key that a service makes for itself when it needs one and was given none."""

from secrets import token_urlsafe

from sqlalchemy import select, update

from service.access import digest, needs_keys
from service.settings import Settings
from service.store.catalogue import Catalogue
from service.store.tables import state


def generated_key_digest(settings: Settings, catalogue: Catalogue) -> str | None:
    """Makes and prints the key the first time. Only its digest is kept, and it counts until api_keys is set."""
    if settings.api_keys or not needs_keys(settings):
        return None
    with catalogue.write() as connection:
        known: str | None = connection.scalar(select(state.c.key_digest))
        if known is None:
            key = "glm_" + token_urlsafe(32)
            known = digest(key.encode())
            connection.execute(update(state).values(key_digest=known))
            # Before the commit: a key that was kept but never shown would lock everyone out.
            print(f"Your API key, shown only this once: {key}", flush=True)
    return known
