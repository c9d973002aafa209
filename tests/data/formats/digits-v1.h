// A model for the target generic, written by qnnc. Do not edit.
//
// input 0: "image", float32[1, 1, 8, 8]
// output 0: "logits", float32[1, 10]

#ifndef DIGITS_QNNC_H
#define DIGITS_QNNC_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DIGITS_INPUT_COUNT 1
#define DIGITS_OUTPUT_COUNT 1
#define DIGITS_SIZE_COUNT 0
// Room for the shape of any input or output.
#define DIGITS_MAX_RANK 4

// What the functions that return an int32_t return.
enum {
  DIGITS_OK = 0,
  DIGITS_UNSUPPORTED_CPU = 1,
  DIGITS_INVALID_ARGUMENT = 2,
  DIGITS_INVALID_SIZES = 3,
  DIGITS_OUT_OF_MEMORY = 4,
  DIGITS_FAILED = 5,
  DIGITS_INDEX_OUT_OF_RANGE = 6
};

typedef struct {
  const char *name;     // UTF-8
  const char *dtype;    // as NumPy names it: "float32", "uint8", "int64", "bool"
  const int64_t *shape; // -1 where it depends on the sizes
  int32_t rank;
  int32_t element_bytes;
  int32_t variable_axis; // an output's axis whose size the data decides, up to a bound, or -1
} digits_tensor;

// Threads and working memory. It serves one run at a time; any number of contexts may run at once.
typedef struct digits_context digits_context;

const char *digits_status_message(int32_t status);

// A feature that the model needs and this CPU lacks, or null.
const char *digits_missing_feature(void);

// Each of these is null past the last.
const digits_tensor *digits_input(int32_t index);
const digits_tensor *digits_output(int32_t index);
const char *digits_size_name(int32_t index);

// `sizes` holds a value for each symbolic size, in the order of their names. It may be null if
// the model has none. An output's shape is its largest, which its buffer must have room for.
int32_t digits_input_shape(const int64_t *sizes, int32_t index, int64_t *shape);
int32_t digits_output_shape(const int64_t *sizes, int32_t index, int64_t *shape);

// `threads` is from 1 to 1024, and counts the caller. On failure `*context` is null.
int32_t digits_create(int32_t threads, digits_context **context);

// Each buffer is row-major and aligned for its elements. No output may overlap another buffer.
int32_t digits_run(digits_context *context, const int64_t *sizes,
    const void *const *inputs, void *const *outputs);

// The shape with which the context's last run, if it succeeded, filled the start of an output.
int32_t digits_result_shape(const digits_context *context, int32_t index, int64_t *shape);

// If the context's last run met an index out of range, the node and its valid range, or else null.
const char *digits_index_error(const digits_context *context);

// Stops the threads and frees the memory. Null is ignored.
void digits_destroy(digits_context *context);

#ifdef __cplusplus
}
#endif

#endif
