
// A model's state, which goes from each run to the next. A stream serves one run at a time, on any
// context. The state starts as zeros, or empty along an axis that grows.
//
${summary}
typedef struct ${prefix}_stream ${prefix}_stream;

// On failure `*stream` is null.
int32_t ${prefix}_stream_new(${prefix}_stream **stream);

// As ${prefix}_run. The entries of `inputs` and `outputs` for the state are ignored, and so are the
// sizes that only the state has. A run that fails leaves the state as it was.
int32_t ${prefix}_stream_step(${prefix}_stream *stream, ${prefix}_context *context,
    const int64_t *sizes, const void *const *inputs, void *const *outputs);

// Fills in the sizes that only the state has, so that ${prefix}_output_shape suits the next step.
int32_t ${prefix}_stream_sizes(const ${prefix}_stream *stream, int64_t *sizes);

// The state for the input `index`, which is good until the stream next changes, and its shape.
// Null if that input is no state, or has yet to start.
const void *${prefix}_stream_state(const ${prefix}_stream *stream, int32_t index, int64_t *shape);

// Copies the state for the input `index`.
int32_t ${prefix}_stream_set_state(${prefix}_stream *stream, int32_t index,
    const int64_t *shape, const void *data);

// Starts again, with any sizes. These two ignore null.
void ${prefix}_stream_reset(${prefix}_stream *stream);
void ${prefix}_stream_free(${prefix}_stream *stream);
