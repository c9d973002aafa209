// A model for the target ${target}, written by qnnc. Do not edit.
//
${summary}

#ifndef ${PREFIX}_QNNC_H
#define ${PREFIX}_QNNC_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ${PREFIX}_INPUT_COUNT ${input_count}
#define ${PREFIX}_OUTPUT_COUNT ${output_count}
#define ${PREFIX}_SIZE_COUNT ${size_count}
// Room for the shape of any input or output.
#define ${PREFIX}_MAX_RANK ${max_rank}

// What the functions that return an int32_t return.
enum {
  ${PREFIX}_OK = 0,
  ${PREFIX}_UNSUPPORTED_CPU = 1,
  ${PREFIX}_INVALID_ARGUMENT = 2,
  ${PREFIX}_INVALID_SIZES = 3,
  ${PREFIX}_OUT_OF_MEMORY = 4,
  ${PREFIX}_FAILED = 5,
  ${PREFIX}_INDEX_OUT_OF_RANGE = 6,
  ${PREFIX}_CHECK_FAILED = 7,
  ${PREFIX}_TOO_LARGE = 8,
  ${PREFIX}_STOPPED = 9
};

typedef struct {
  const char *name;     // UTF-8
  const char *dtype;    // as NumPy names it: "float32", "uint8", "int64", "bool"
  const int64_t *shape; // -1 where it depends on the sizes or on the run
  int32_t rank;
  int32_t element_bytes;
  int32_t variable_axis; // an output's axis whose size the data decides, up to a bound, or -1
  int32_t is_held;       // 1 for an output whose shape the run decides: the context holds it
} ${prefix}_tensor;

// Threads and working memory. It serves one run at a time; any number of contexts may run at once.
typedef struct ${prefix}_context ${prefix}_context;

const char *${prefix}_status_message(int32_t status);

// The target whose code runs. Of several, it is the first that this CPU runs, or else the last.
const char *${prefix}_target(void);

// A feature that the model needs and this CPU lacks, or null.
const char *${prefix}_missing_feature(void);

// Each of these is null past the last.
const ${prefix}_tensor *${prefix}_input(int32_t index);
const ${prefix}_tensor *${prefix}_output(int32_t index);
const char *${prefix}_size_name(int32_t index);

// `sizes` holds a value for each symbolic size, in the order of their names. It may be null if
// the model has none. An output's shape is its largest, which its buffer must have room for.
// That of a held output has -1 where the run decides.
int32_t ${prefix}_input_shape(const int64_t *sizes, int32_t index, int64_t *shape);
int32_t ${prefix}_output_shape(const int64_t *sizes, int32_t index, int64_t *shape);

// `threads` is from 1 to 1024, and counts the caller. On failure `*context` is null.
int32_t ${prefix}_create(int32_t threads, ${prefix}_context **context);

// Each buffer is row-major and aligned for its elements. No output may overlap another buffer.
// The entry for a held output must be null.
int32_t ${prefix}_run(${prefix}_context *context, const int64_t *sizes,
    const void *const *inputs, void *const *outputs);

// The shape with which the context's last run, if it succeeded, filled the start of an output.
int32_t ${prefix}_result_shape(const ${prefix}_context *context, int32_t index, int64_t *shape);

// Where that result lies, or null if there is none. A held one lasts until the context's next run
// starts, so it must be copied to be an input of that run.
const void *${prefix}_result_data(const ${prefix}_context *context, int32_t index);

// Why the context's last run failed, or null. The text lasts until its next run.
const char *${prefix}_run_error(const ${prefix}_context *context);

// If the context's last run met an index out of range, the node and its valid range, or else null.
const char *${prefix}_index_error(const ${prefix}_context *context);

// Makes the run in progress, if there is one, return ${PREFIX}_STOPPED at the next step of any loop.
// Another thread or a signal handler may call it, while the context exists. Null is ignored.
void ${prefix}_stop(${prefix}_context *context);

// Stops the threads and frees the memory. Null is ignored.
void ${prefix}_destroy(${prefix}_context *context);

// For Python's qnnc.load, and no other caller.
const void *${prefix}_internals(int32_t index);
${stream}
#ifdef __cplusplus
}
#endif

#endif
