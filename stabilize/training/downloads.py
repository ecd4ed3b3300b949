"""Telling the user, before it starts, of what training has to download."""

from contextlib import suppress

from stabilize.networks import hub
from stabilize.training.task import Say


def announce(reference: str, name: str, say: Say) -> None:
    """Say that a file of hf://OWNER/REPO[@REVISION] is about to be downloaded, unless the Hub's cache has it."""
    from huggingface_hub import constants, errors, try_to_load_from_cache

    repository, _, revision = reference.removeprefix(hub.SCHEME).partition("@")
    with suppress(errors.HFValidationError):  # Fetching it will say what is wrong with the name.
        cached = try_to_load_from_cache(repository.rstrip("/"), name, revision=revision or None)
        if cached is None and "/" in repository and not constants.HF_HUB_OFFLINE:
            say(f"downloading {name} of {reference} into {constants.HF_HUB_CACHE}")
