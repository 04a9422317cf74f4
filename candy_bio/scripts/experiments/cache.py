"""`candy-bio cache show` and `cache clear`."""

from candy_bio.scripts import options


def show(folder: options.Cache = None) -> None:
    """Say where the cache is and how full it is."""
    from candy_bio.runtime.cache import Cache

    cache = Cache.open(folder)
    entries, size = cache.usage()
    print(f"{cache.folder}: {entries} entries, {size / 1e6:.1f} MB of {cache.limit / 1e6:.0f} MB")


def clear(folder: options.Cache = None) -> None:
    """Delete every entry. Runs and data are not touched."""
    from candy_bio.runtime.cache import Cache

    cache = Cache.open(folder)
    entries, size = cache.usage()
    cache.clear()
    print(f"{cache.folder}: removed {entries} entries, {size / 1e6:.1f} MB")
