"""The file suffixes, such as ".mp3", that folders are searched for on behalf of the built-in decoders."""

_NAMES = """3gp aac ac3 aif aifc aiff alac amr ape au avi caf dff dsf dts eac3 flac flv g722 m2ts m4a m4b m4v mka mkv
    mov mp2 mp3 mp4 mpc mpeg mpg mxf nut oga ogg ogv opus ra rf64 rm shn spx tak tta voc w64 wav webm wma wmv wv"""
SUFFIXES = frozenset(f".{name}" for name in _NAMES.split())
