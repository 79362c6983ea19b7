"""Reads and writes video files, through PyAV. That is the extra `video`, so it is imported only when needed."""

import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, NamedTuple

from PIL import Image, ImageOps

SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".flv", ".ogv"}
# Playlists are left out, since they would have other files and addresses opened.
CONTAINERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg"
DEFAULT_RATE, TICK = Fraction(25), Fraction(1, 90_000)


class Moment(NamedTuple):
    """An upright frame."""

    image: Image.Image
    seconds: float
    rate: Fraction  # the video's frames in a second


def read_video(path: Path) -> Iterator[Moment]:
    """Yields the frames as they are decoded. A file that cannot be read raises ValueError or OSError."""
    try:
        import av
    except ImportError:
        raise ValueError("video needs the package `av`. Install it with: pip install av") from None
    try:
        with path.open("rb") as file, av.open(file, "r", container_options={"format_whitelist": CONTAINERS}) as video:
            if not video.streams.video:
                raise ValueError("it has no pictures")
            stream = video.streams.video[0]
            rate, pixel_width = stream.guessed_rate or DEFAULT_RATE, stream.sample_aspect_ratio or 1
            for number, frame in enumerate(video.decode(stream)):
                image = frame.to_image(width=round(frame.width * pixel_width)).rotate(frame.rotation, expand=True)
                yield Moment(image, number / float(rate) if frame.pts is None else frame.time, rate)
    except av.FFmpegError:
        raise ValueError("it is damaged, or is no video") from None


class VideoWriter:
    """Encodes frames as H.264 in a temporary MP4 file. They keep their times, so an uneven rate plays as it did."""

    def __init__(self, first: Moment) -> None:
        import av

        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._video, self._start, self._last_tick = av.open(self._file, "w", "mp4"), first.seconds, -1
        self._stream: Any = self._video.add_stream("h264", first.rate, {"crf": "20", "preset": "veryfast"})
        self._size = first.image.width + first.image.width % 2, first.image.height + first.image.height % 2
        self._stream.width, self._stream.height = self._size  # which the codec needs to be even
        self._stream.codec_context.time_base = TICK

    def add(self, image: Image.Image, seconds: float) -> None:
        import av

        frame = av.VideoFrame.from_image(image if image.size == self._size else ImageOps.pad(image, self._size))
        self._last_tick = max(round((seconds - self._start) / TICK), self._last_tick + 1)
        frame.pts, frame.time_base = self._last_tick, TICK
        self._video.mux(self._stream.encode(frame))

    def finish(self) -> IO[bytes]:
        """Returns the finished file, to be read and closed."""
        self._video.mux(self._stream.encode())
        self._video.close()
        self._file.seek(0)
        return self._file
