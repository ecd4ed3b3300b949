"""Files from the Hugging Face Hub, through its own client: its cache, token and offline mode all apply."""

import re
from pathlib import Path

from stabilize.errors import WeightsError

SCHEME = "hf://"


def is_reference(text: str) -> bool:
    """Return whether text is meant as hf://OWNER/REPO[@REVISION]."""
    return text.startswith(SCHEME)


def fetch_model(reference: str, model: str) -> Path | None:
    """Return a model's weights, with its frozen graph beside them if there is one; None if the repository lacks it."""
    weights = fetch(reference, f"{model}.safetensors")
    if weights is not None:
        # The cache names the folder for its commit, so the two files are of one version even if a branch moves.
        fetch(f"{reference.partition('@')[0]}@{weights.parent.name}", f"{model}.onnx")
    return weights


def fetch(reference: str, name: str) -> Path | None:
    """Return a file of a repository, in the Hub's cache; None if the repository lacks it."""
    from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

    constants.HF_HUB_DISABLE_TELEMETRY = True  # for a program that imported the client before this package
    match = re.fullmatch(rf"{SCHEME}([\w.-]+/[\w.-]+)/?(?:@(\S+))?", reference)
    if not match:
        raise WeightsError(f"{reference} is not of the form hf://OWNER/REPO[@REVISION]")
    repository, revision = match.groups()
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except errors.LocalEntryNotFoundError as error:
        if try_to_load_from_cache(repository, name, revision=revision) is not None:
            return None  # the cache remembers that there is no such file
        raise WeightsError(f"cannot fetch {reference}: it is not in the cache, and {_why(error.__cause__)}") from error
    except errors.EntryNotFoundError:
        return None
    except Exception as error:  # the client lets through the errors of whichever HTTP library it uses
        raise WeightsError(f"cannot fetch {reference}: {_why(error)}") from error


def cached(name: str) -> dict[str, Path]:
    """Return the files of this name that the Hub's cache holds, by the reference to each."""
    from huggingface_hub import errors, scan_cache_dir

    try:
        repositories = scan_cache_dir().repos
    except errors.CacheNotFound:
        return {}
    return {
        f"{SCHEME}{repository.repo_id}@{min(revision.refs, default=revision.commit_hash)}": path
        for repository in repositories
        for revision in repository.revisions
        if (path := revision.snapshot_path / name).is_file()
    }


def _why(error: BaseException | None) -> str:
    from huggingface_hub import errors

    causes = {
        errors.OfflineModeIsEnabled: "HF_HUB_OFFLINE is set",
        errors.GatedRepoError: "the repository is gated; ask for access on the Hub, then run `hf auth login`",
        errors.RepositoryNotFoundError: "there is no such repository, or it is private and needs `hf auth login`",
        errors.RevisionNotFoundError: "the repository has no such revision",
        errors.HFValidationError: "that is not a valid repository name",
    }
    for kind, cause in causes.items():
        if isinstance(error, kind):
            return cause
    if isinstance(error, errors.HfHubHTTPError):
        return f"the Hub answered with status {error.response.status_code}"
    detail = str(error).strip().partition("\n")[0]
    return f"the download failed ({detail or type(error).__name__})"
