"""The stated limits. Input past one is refused before any work is done on it."""

MAX_TABLE_BYTES = 500_000_000  # after unpacking, for xlsx and Parquet
MAX_TABLE_ROWS = 5_000_000
MAX_TABLE_COLUMNS = 20_000
MAX_TABLE_CELLS = 50_000_000
# Squared weights times squared outcomes stay finite.
MIN_LOGGED_PROBABILITY = 1e-100

MAX_ARMS = 100_000
MAX_CASE_TYPES = 1_000
# Arms times case types, and arms times features.
MAX_CELLS = 1_000_000
# Shared experience is a full matrix of arms by arms.
MAX_SHARING_ARMS = 2_000
# Information-directed sampling weighs every pair of arms at each decision.
MAX_IDS_ARMS = 2_000
MAX_FEATURES = 128
# The labels that get a column of their own: of one category, and of all together.
MAX_LABELS, MAX_TOTAL_LABELS = 64, 256
# Those of a larger category that get an effect of their own under Foresight.
MAX_TABLE_LABELS = 100_000
# A vector's length, and the numbers into which a longer one is folded for the policy.
MAX_VECTOR_LENGTH, MAX_VECTOR_ENTRIES = 4_096, 512
MAX_SLATE = 1_000
# Rows times arms with places, in a table that is matched.
MAX_MATCHED_CELLS = 20_000_000
# With more arms, a decision keeps the figures of its chosen arm alone.
MAX_EXPLAINED_ARMS = 100
MAX_REASON_LENGTH = 2_000
MAX_TRIALS = 100_000
MAX_HORIZON = 10**10
MAX_WINDOW_SECONDS = 100 * 366 * 86_400
MAX_POLICIES = 100
# Of an arm, a segment, a case type, a person or a decision's id.
MAX_NAME_LENGTH = 256
# Of an outcome, a feature or a parameter: sums of their fourth powers stay finite.
MAX_MAGNITUDE = 1e15
# Numbers held for tabulated curves, or for a policy that keeps every outcome.
MAX_TABLE_VALUES = 200_000_000
# The rounds that a simulated person can be expected to stay.
MAX_LIFETIME = 1_000_000_000
# The horizon times arms, or features, in a simulated world that draws its cases beforehand.
MAX_WORLD_CELLS = 50_000_000
MAX_WORKERS = 1_024
MAX_STUDY_BYTES = 20_000_000

# Arms times case types; each takes about 12 kB.
MAX_FORESIGHT_CURVES = 20_000
# In one of Foresight's prior curves, or one column's effect.
MAX_CURVE_POINTS = 1_000

# What the rows of totals may add up to.
MAX_TOTALLED_CASES = 5_000_000
MAX_FITTED_ARMS = 1_000
MAX_FITTED_GROUPS = 100
MAX_ADJUSTED_COLUMNS = 20
MAX_ADJUSTED_CATEGORIES = 200  # in one column
MAX_PLANNED_CASES = 100_000
# Arms times case types, in a plan by case type.
MAX_PLANNED_CELLS = 2_000
# The curves that an estimator tries for one arm whose shape is unknown.
MAX_CANDIDATES = 4_096
# The cases of one trial in a check of an estimator's bias.
MAX_BIAS_CASES = 10_000_000

# How long a call waits for other writers of a store.
MAX_LOCK_WAIT_SECONDS = 30
# The memory for one bandit's segments, unless it is told otherwise.
DEFAULT_CACHE_BYTES = 256_000_000
# The work of an oracle's search, in evaluations of a curve or their like: a few seconds.
MAX_ORACLE_STEPS = 300_000_000

# The HTTP service.
MAX_BODY_BYTES = 2_000_000
MAX_BODY_SECONDS = 30
MAX_UPLOAD_BYTES = 50_000_000
MAX_UPLOAD_SECONDS = 300
MAX_FORM_FIELDS = 10_000
MAX_SESSION_SECONDS = 12 * 3_600
MAX_BATCH = 1_000
# A batch holds its bandit's lock, and on SQLite the whole file's.
MAX_BATCH_SECONDS = 10
MAX_PAGE = 1_000
MAX_SERVER_WORKERS = 64
MAX_SHUTDOWN_SECONDS = 25
# Of bandits that are described over HTTP.
MAX_SERVED_BANDITS = 1_000
MAX_SERVED_ARMS = 10_000
# Each of these two keeps a segment to about a hundred megabytes.
MAX_SERVED_FORESIGHT_CURVES = 10_000
MAX_SERVED_CANDIDATES = 75_000

# The app's analyses, in one store. A job reads, fits, plans or makes a bandit.
MAX_ANALYSES = 500
MAX_PREVIEWED_COLUMNS = 200
MAX_RUNNING_JOBS = 2
MAX_WAITING_JOBS = 8
MAX_JOB_BYTES = 4_000_000_000
MAX_JOB_SECONDS = 1_800
