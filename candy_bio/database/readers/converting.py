"""Files that hold pictures but are not read as samples, and how a user can convert them."""

from pathlib import Path

_VIDEOS = (".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".mjpg", ".mjpeg")
_PICTURES = (".gif", ".webp", ".jp2", ".jfif", ".pbm", ".pnm", ".tga")
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_OTHERS = (".npz", ".mat", ".dcm", ".raw", ".dng", ".heic", ".7z", ".rar")
UNREAD_SUFFIXES = (*_VIDEOS, *_PICTURES, ".npy", *_ARCHIVES, *_OTHERS)

_SAVE_FRAME = """\
    video = cv2.VideoCapture(str(path))
    video.set(cv2.CAP_PROP_POS_FRAMES, video.get(cv2.CAP_PROP_FRAME_COUNT) // 2)
    cv2.imwrite(f"{path}.png", video.read()[1])"""


def how_to_convert(root: Path, example: str) -> str:
    """Say that files such as `example` are not read, and give the code that converts those in `root`."""
    known = [suffix for suffix in UNREAD_SUFFIXES if example.lower().endswith(suffix)]
    suffix = known[0] if known else Path(example).suffix.lower()
    refusal = f"{suffix or 'such'} files, such as {example}, are not read as samples"
    if suffix in _VIDEOS:
        advice = f"Save the middle frame of each, and end the pattern in {suffix}.png"
        imports, action = "import cv2", _SAVE_FRAME
    elif suffix in _PICTURES:
        advice = f"Save each as PNG, and end the pattern in {suffix}.png"
        imports, action = "from PIL import Image", '    Image.open(path).save(f"{path}.png")'
    elif suffix == ".npy":
        advice = "If each holds one picture, save it as TIFF, and end the pattern in .npy.tif"
        imports, action = "import numpy, tifffile", '    tifffile.imwrite(f"{path}.tif", numpy.load(path))'
    elif suffix in _ARCHIVES:
        advice = f"Unpack each into a folder, and end the pattern in {suffix}.files/ and the path within it"
        imports, action = "import shutil", '    shutil.unpack_archive(path, f"{path}.files")'
    else:
        return f"{refusal}. Save each picture in a PNG, BMP, TIFF, JPEG or PGM file of its own"
    files = "*" + example[-len(suffix) :]  # in the user's letter case
    loop = f"for path in list(Path({str(root)!r}).rglob({files!r})):"
    return f"{refusal}. {advice}. In Python:\n\nfrom pathlib import Path\n{imports}\n{loop}\n{action}"
