import io
import os
import re
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.database import ImageFile, read_image

PICTURE = np.random.default_rng(0).integers(0, 256, (40, 60), dtype=np.uint8)


def encoded(ending, image=PICTURE):
    return cv2.imencode(ending, image)[1].tobytes()


def source(tmp_path, content, name="image.png"):
    (tmp_path / name).write_bytes(content)
    return ImageFile(str(tmp_path / name))


@pytest.mark.parametrize("ending", [".png", ".tif", ".pgm"])
def test_sixteen_bits_keep_their_values(tmp_path, ending):
    values = np.array([[0, 255, 256, 1023]], np.uint16)
    Image.fromarray(values).save(tmp_path / f"é 1{ending}")
    image = read_image(tmp_path / f"é 1{ending}")
    assert image.dtype == np.uint16 and image.tolist() == values.tolist()


def interlaced(picture):
    """Pillow and OpenCV write no such PNG."""
    passes = (
        (0, 8, 0, 8),
        (0, 8, 4, 8),
        (4, 8, 0, 4),
        (0, 4, 2, 4),
        (2, 4, 0, 2),
        (0, 2, 1, 2),
        (1, 2, 0, 1),
    )
    rows = b"".join(b"\0" + row.tobytes() for y, dy, x, dx in passes for row in picture[y::dy, x::dx])
    header = struct.pack(">IIBBBBB", *picture.shape[::-1], 8, 0, 0, 0, 1)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    packed = (struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(packed)


def test_every_kind_of_png_gives_the_stored_values(tmp_path):
    colour, deep = np.dstack([PICTURE, PICTURE[::-1], 255 - PICTURE]), PICTURE * np.uint16(199)
    cases = [(PICTURE, interlaced(PICTURE))]
    for pixels, clear in ((PICTURE, 7), (deep, 199), (colour, (1, 2, 3))):
        for options in ({}, {"transparency": clear}, {"dpi": (300, 300)}):
            Image.fromarray(pixels).save(tmp_path / "a.png", **options)
            cases.append((pixels, (tmp_path / "a.png").read_bytes()))
    for pixels, content in cases:
        np.testing.assert_array_equal(source(tmp_path, content).load(), pixels, strict=True)


def test_reading_an_image_leaves_pillows_warnings_on(tmp_path):
    code = (
        "from PIL import Image; from candy_bio.database import read_image; "
        "read_image('image.png'); Image.MAX_IMAGE_PIXELS = 2000; Image.open('image.png')"
    )
    source(tmp_path, encoded(".png"))
    errors = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True).stderr
    assert "DecompressionBombWarning" in errors


def test_a_pgm_of_ten_bits_is_not_rescaled(tmp_path):
    assert source(tmp_path, b"P5 2 1 1023\n\x01\x00\x03\xff").load().tolist() == [[256, 1023]]


@pytest.mark.parametrize(
    ("mode", "ending"),
    [("L", ".bmp"), ("RGB", ".bmp"), ("RGB", ".tif"), ("RGBA", ".png"), ("LA", ".png"), ("P", ".png")],
)
def test_grey_is_grey_however_it_is_stored(tmp_path, mode, ending):
    Image.fromarray(PICTURE).convert(mode).save(tmp_path / f"a{ending}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a{ending}"), PICTURE)


def test_colour_is_rgb(tmp_path):
    Image.new("RGB", (3, 2), (200, 100, 0)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, 0].tolist() == [200, 100, 0]


@pytest.mark.parametrize("ending", [".png", ".bmp", ".tif", ".jpg", ".pgm"])
@pytest.mark.parametrize("share", [0, 0.01, 0.1, 0.9, 0.99])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_truncated_file_is_never_decoded(tmp_path, capfd, ending, share):
    content = encoded(ending)
    assert source(tmp_path, content).load().shape == PICTURE.shape
    with pytest.raises(AcquisitionError):
        source(tmp_path, content[: int(len(content) * share)]).load()
    assert capfd.readouterr().err == ""


def test_a_tiff_whose_directory_comes_first_is_not_decoded_in_part(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.tif")
    with pytest.raises(AcquisitionError, match="truncated"):
        source(tmp_path, (tmp_path / "a.tif").read_bytes()[:-10]).load()


def test_a_jpeg_that_was_never_filled_in_is_refused(tmp_path):
    content = encoded(".jpg")
    with pytest.raises(AcquisitionError, match="truncated"):
        source(tmp_path, content[:-500] + bytes(500)).load()


@pytest.mark.parametrize("side", [9000, 60000])
def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path, monkeypatch, side):
    content = encoded(".png")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    monkeypatch.setattr(cv2, "imdecode", None)
    with pytest.raises(AcquisitionError, match="over the limit"):
        source(tmp_path, content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]).load()


def test_what_is_not_a_file_is_named_and_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    with pytest.raises(InputError, match=r"pipe\.png: file is not a regular file"):
        read_image(tmp_path / "pipe.png")
    with pytest.raises(InputError, match=r"gone\.png: file not found"):
        read_image(tmp_path / "gone.png")


def test_the_fingerprint_follows_content_and_not_name_or_time(tmp_path):
    first = source(tmp_path, encoded(".bmp"))
    before, status = first.fingerprint(), os.stat(first.path)  # noqa: PTH116
    assert source(tmp_path, encoded(".bmp"), "copy.bmp").fingerprint() == before
    source(tmp_path, encoded(".bmp", 255 - PICTURE))
    os.utime(first.path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert first.fingerprint() != before


def test_an_annotation_is_a_polygon_of_rows_and_columns(tmp_path):
    outline = tmp_path / "outline.txt"
    annotated = ImageFile(source(tmp_path, encoded(".png")).path, str(outline))
    outline.write_bytes(b"\xef\xbb\xbf10 5\r\n10,50\r\n\r\n20\t50\r\n20 5\r\n")
    expected = np.zeros(PICTURE.shape, bool)
    expected[10:21, 5:51] = True
    np.testing.assert_array_equal(annotated.load().mask, expected)
    before = annotated.fingerprint()
    outline.write_text("10 5\n10 x\n20 50\n")
    assert annotated.fingerprint() != before
    with pytest.raises(AcquisitionError, match="annotation"):
        annotated.load()


DEEP = PICTURE.astype(np.uint16) * 4


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (65535 - DEEP, {"photometric": "miniswhite"}),
        (DEEP, {"byteorder": ">", "compression": "lzw", "tile": (16, 16)}),
        (DEEP.astype(float), {}),
        (np.stack([DEEP] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
        (np.dstack([DEEP, DEEP[::-1]]), {"photometric": "minisblack", "extrasamples": ["unassalpha"]}),
        (np.dstack([DEEP] * 3 + [DEEP[::-1]]), {"photometric": "rgb", "extrasamples": ["unassalpha"]}),
        (255 - PICTURE, {"colormap": np.stack([np.arange(1020, -1, -4, dtype=np.uint16)] * 3)}),
    ],
)
def test_every_kind_of_tiff_gives_the_picture_or_if_cut_short_nothing(tmp_path, stored, options):
    tifffile.imwrite(path := tmp_path / "a.tif", stored, **options)
    np.testing.assert_array_equal(read_image(path), DEEP)
    with pytest.raises(AcquisitionError, match="truncated"):
        source(tmp_path, path.read_bytes()[:-9]).load()


def test_a_stack_is_not_taken_for_its_first_image(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([PICTURE] * 2), photometric="minisblack")
    with pytest.raises(InputError, match="several images"):
        read_image(tmp_path / "a.tif")


SMOOTH = cv2.resize(PICTURE, (240, 160), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("ending", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_picture_is_turned_as_a_viewer_turns_it(tmp_path, ending, orientation, mode):
    exif = Image.Exif()
    exif[274] = orientation
    picture = Image.fromarray(np.dstack([PICTURE, PICTURE[::-1], 255 - PICTURE])).convert(mode)
    picture.save(path := tmp_path / f"a{ending}", exif=exif)
    picture.save(plain := tmp_path / f"plain{ending}")
    unturned = Image.fromarray(read_image(plain))
    unturned.getexif()[274] = orientation
    shown = np.asarray(ImageOps.exif_transpose(unturned))
    assert shown.shape[:2] == ((60, 40) if orientation > 4 else (40, 60))
    np.testing.assert_array_equal(read_image(path), shown)
    assert ImageFile(str(path)).header()[0] == shown.shape


def test_exif_that_cannot_be_parsed_is_passed_over(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.png", exif=b"Exif\0\0junk")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), PICTURE)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 2}])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_whole_jpeg_has_the_values_that_opencv_gives(tmp_path, mode, options):
    picture = Image.fromarray(np.dstack([SMOOTH, SMOOTH[::-1], 255 - SMOOTH])).convert(mode)
    picture.save(path := tmp_path / "a.jpg", **options)
    path.write_bytes(path.read_bytes() + b"a camera's trailer")
    expected = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(read_image(path), expected[..., ::-1] if mode == "RGB" else expected)


def webcam_frame(**options):
    """Grey in colour, as from an infrared webcam. The data of such blocks often ends in a real zero."""
    Image.fromarray(SMOOTH).convert("RGB").save(stream := io.BytesIO(), "JPEG", subsampling=1, **options)
    return stream.getvalue()


def before(marker, padding):
    return lambda content: re.sub(marker, lambda found: padding + found[0], content)


def as_mjpeg(content):
    """A frame of a video has no Huffman tables, and its own first segment."""
    tables, scan = content.index(b"\xff\xc4"), content.index(b"\xff\xda")
    return b"\xff\xd8\xff\xe0\x00\x07AVI1\x00" + content[20:tables] + content[scan:]


PADDINGS = {
    "after the end": lambda content: content + bytes(999) + b"\xff\xd8\xff\xdb old frame \xff\xd9",
    "one zero before the end": before(b"\xff\xd9", bytes(1)),
    "zeros before the end": before(b"\xff\xd9", bytes(500)),
    "fill before the end": before(b"\xff\xd9", b"\xff" * 50),
    "zeros and fill before the end": before(b"\xff\xd9", bytes(50) + b"\xff" * 3),
    "zeros between segments": before(b"\xff[\xdb\xc0\xc2]", bytes(30)),
    "zeros before the scan": lambda content: content.replace(b"\xff\xda", bytes(2) + b"\xff\xda", 1),
    "text before the tables": lambda content: content.replace(b"\xff\xdb", b"pad\xff\xdb", 1),
    "zeros before restarts": before(b"\xff[\xd0-\xd7\xd9]", bytes(3)),
}


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("kind", ["plain", "mjpeg", "restarts", "progressive"])
def test_a_padded_jpeg_is_read_unless_it_is_also_cut_short(tmp_path, padding, kind):
    options = {"restarts": {"restart_marker_blocks": 4}, "progressive": {"progressive": True}}
    clean = webcam_frame(**options.get(kind, {}))
    expected = source(tmp_path, clean).load()
    content = as_mjpeg(clean) if kind == "mjpeg" else clean
    np.testing.assert_array_equal(source(tmp_path, PADDINGS[padding](content)).load(), expected)
    for lost in (20, 300, 3000):
        for ending in (b"", b"\xff\xd9", bytes(5000) + b"\xff\xd9"):
            with pytest.raises(AcquisitionError, match="truncated"):
                source(tmp_path, PADDINGS[padding](content[:-lost] + ending)).load()


def test_a_progressive_jpeg_that_lacks_a_scan_is_not_taken_for_a_padded_one(tmp_path):
    content = webcam_frame(progressive=True)
    with pytest.raises(AcquisitionError, match="truncated"):
        source(tmp_path, content[: content.rindex(b"\xff\xda")] + bytes(500) + b"\xff\xd9").load()


def test_what_is_left_of_a_damaged_table_is_not_taken_for_padding(tmp_path):
    content = webcam_frame()
    table = content.index(b"\xff\xc4")
    with pytest.raises(AcquisitionError, match="damaged"):
        source(tmp_path, content[:table] + bytes(2) + content[table + 2 :]).load()


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        (".jpg", {}),
        (".jpg", {"progressive": True}),
        (".png", {}),
        (".tif", {"compression": "jpeg"}),
        (".tif", {"compression": "tiff_adobe_deflate"}),
    ],
)
@pytest.mark.parametrize("filling", [bytes(1024), b"\xff" * 1024], ids=["zeros", "ones"])
def test_a_damaged_middle_gives_no_picture(tmp_path, ending, options, filling):
    Image.fromarray(SMOOTH).save(path := tmp_path / f"a{ending}", **options)
    assert np.abs(read_image(path) - SMOOTH.astype(int)).mean() < 5
    content = path.read_bytes()
    middle = len(content) // 2
    with pytest.raises(AcquisitionError, match="damaged"):
        source(tmp_path, content[:middle] + filling + content[middle + len(filling) :]).load()


@pytest.mark.parametrize(
    "pages",
    [
        [(PICTURE[::4, ::4], {"subfiletype": 1, "subifds": 1}), (PICTURE, {})],
        [(PICTURE[::4, ::4], {"subfiletype": 1}), (PICTURE, {})],
        [(PICTURE[::2, ::2], {}), (PICTURE, {})],
        [(PICTURE, {}), (PICTURE[::2, ::2], {})],
        [(PICTURE, {"subifds": 1}), (PICTURE[1:, 1:], {"subfiletype": 1})],
    ],
)
def test_a_preview_is_never_taken_for_the_image(tmp_path, pages):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for pixels, options in pages:
            file.write(pixels, metadata=None, **options)
    np.testing.assert_array_equal(read_image(path), PICTURE)
    assert ImageFile(str(path)).header()[0] == PICTURE.shape


def test_a_preview_alone_and_two_images_of_unlike_size_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PICTURE, subfiletype=1)
    with pytest.raises(InputError, match="only a preview"):
        read_image(tmp_path / "a.tif")
    for pixels in (PICTURE, PICTURE[5:]):
        tifffile.imwrite(tmp_path / "b.tif", pixels, append=True)
    with pytest.raises(InputError, match="several images"):
        read_image(tmp_path / "b.tif")
