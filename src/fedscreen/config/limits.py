"""Upper limits on a job. They hold for a party's own input and for what the other side claims."""

MAX_ROWS = 130_000_000  # a count at scale 2^36 must stay below 2^63
MAX_FEATURES = 3_000
MAX_COLUMNS = 4_000  # in one side's collinearity step, dummies included
MAX_SEALED_COLUMNS = 500  # both sides together
MAX_BINS = 128
MAX_SPECIAL_CODES = 20
MAX_PERIODS = 2_000
MAX_NAME = 256  # characters in a column name
MAX_LEVEL = 1_000  # characters in a named level
MAX_KEY_PARTS = 8
MAX_MODEL_COLUMNS = 250  # of each side, in the step from the baseline
MAX_MODELS = 12
MAX_BUNDLES = 12  # of each side
MAX_SEGMENT_COLUMNS = 3
MAX_SEGMENTS = 20  # levels of one such column
MAX_HELD_PERIODS = 6  # runs of periods in which the gain is measured
DEVIATION = 3.0  # of the noise on a count, by default and at least
MAX_NOISE = 100
