"""The native functions of a compiled model. Saved models depend on these, so they never change."""

CREATE = "qnnc_create"
"""`context (i64 threads, ptr arena)`. It returns null if memory runs out."""
DESTROY = "qnnc_destroy"
"""`void (context)`. It stops the threads."""
RUN = "qnnc_run"
"""`i32 (context, ptr weights, ptr inputs[], ptr outputs[])`, for one caller at a time."""
SUCCESS = 0

# By these `qnnc.load` finds those functions in a shared library.
DESCRIPTION_MARK = b"\x89QNNC library\n"
"""It starts a C string, whose rest is the JSON that describes the library."""
INTERNALS = "internals"
"""`ptr PREFIX_internals(i32 member)` gives a table of addresses: see runtime/library_file.py."""

# What `qnnc_run` calls in thread_pool.ll.
BEGIN = "qnnc_begin"
LAUNCH = "qnnc_launch"
