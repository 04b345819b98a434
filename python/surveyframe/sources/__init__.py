"""Where data comes from: files, and the frames and arrays of other libraries."""
