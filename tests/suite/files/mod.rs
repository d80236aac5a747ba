//! Users' files, through `check` and `plan`.
