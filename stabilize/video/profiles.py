"""The profiles of the editing codecs, ProRes and DNxHR. Each fixes a bit rate, a depth and a sampling."""

from typing import NamedTuple

from stabilize.errors import OptionError


class Profile(NamedTuple):
    """One profile of a codec."""

    names: tuple[str, ...]  # for `--profile`: ours, then other programs'
    stated: str  # by the decoder
    option: str  # for the encoder
    pixel_formats: tuple[str, ...]


_422, _422_DEEP, _444_DEEP = ("yuv422p",), ("yuv422p10le",), ("yuv444p10le", "yuva444p10le", "gbrp10le")
PROFILES = {
    "prores": (
        Profile(("proxy",), "Proxy", "0", _422_DEEP),
        Profile(("lt",), "LT", "1", _422_DEEP),
        Profile(("422", "standard"), "Standard", "2", _422_DEEP),
        Profile(("hq",), "HQ", "3", _422_DEEP),
        Profile(("4444",), "4444", "4", _444_DEEP),
        Profile(("xq", "4444xq"), "XQ", "5", _444_DEEP),
    ),
    "dnxhd": (
        Profile(("lb", "dnxhr_lb"), "DNXHR LB", "dnxhr_lb", _422),
        Profile(("sq", "dnxhr_sq"), "DNXHR SQ", "dnxhr_sq", _422),
        Profile(("hq", "dnxhr_hq"), "DNXHR HQ", "dnxhr_hq", _422),
        Profile(("hqx", "dnxhr_hqx"), "DNXHR HQX", "dnxhr_hqx", _422_DEEP),
        Profile(("444", "dnxhr_444"), "DNXHR 444", "dnxhr_444", _444_DEEP),
    ),
}
DEFAULTS = ("hq", "hqx", "4444", "444")  # the first that has the pixel format is used unasked
TITLES = {"prores": "ProRes", "dnxhd": "DNxHR"}


def codecs_with(name: str) -> list[str]:
    """Return the codecs that have a profile of this name; there is at least one."""
    codecs = [codec for codec, profiles in PROFILES.items() if any(name.lower() in each.names for each in profiles)]
    if not codecs:
        raise OptionError(f"profile is {name!r}; {'; '.join(map(_choices, PROFILES))}")
    return codecs


def asked_profile(codec: str, name: str) -> Profile:
    """Return the profile of a codec that the user has named."""
    if codec not in PROFILES:
        raise OptionError(f"{codec} takes no profile; that is for ProRes and DNxHR, in .mov or .mxf")
    for profile in PROFILES[codec]:
        if name.lower() in profile.names:
            return profile
    raise OptionError(f"profile is {name!r}; {_choices(codec)}")


def profile_option(codec: str, stated: str, pixel_format: str) -> str:
    """Return for the encoder the profile that is `stated`, if it has the pixel format, or else the default."""
    fitting = [profile for profile in PROFILES[codec] if pixel_format in profile.pixel_formats]
    return min(fitting, key=lambda profile: (profile.stated != stated, profile.names[0] not in DEFAULTS)).option


def _choices(codec: str) -> str:
    return f"{TITLES[codec]} has {', '.join(profile.names[0] for profile in PROFILES[codec])}"
