"""Sizes past which a log is refused instead of exhausting the machine."""

MAX_VALUES = 1_000_000_000  # numbers kept from one log: 8 GB, over four hours of 12 joints at 1 kHz
MAX_RECORD_BYTES = 1 << 30  # one chunk or message of a bag, once unpacked
MAX_UNPACKED_BYTES = 64 << 30  # a compressed SQLite file, which is unpacked to the temporary folder
MAX_JOINTS = 2_000  # on one topic
MAX_JOINT_SETS = 256  # different lists of joint names on one topic
MAX_COLUMNS = 20_000
MAX_LINE_BYTES = 1 << 20
MAX_TITLE_ROWS = 200
MAX_JSON_BYTES = 256 << 20
MAX_NESTING = 64  # of JSON and YAML
MAX_MAPPING_BYTES = 1 << 20
MAX_METADATA_BYTES = 8 << 20
MAX_ARRAY_BYTES = 4 << 30  # of an NPZ, MAT, HDF5 or Parquet file, once unpacked
