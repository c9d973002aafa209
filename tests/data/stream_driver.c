// Checks the streams of `decoder()` in stateful_models.py, in a library whose prefix is `net`.

#include <assert.h>
#include <stddef.h>

#include "net.h"

enum { IDS, STEP, PAST };

static net_context *context;

// One token for each of `batch` rows. It returns the status, and leaves the first row's sum.
static int32_t feed(net_stream *stream, int64_t batch, int64_t token, float *sum) {
  int64_t sizes[NET_SIZE_COUNT] = {batch, 1, -99}, ids[2] = {token, token};
  float sums[2] = {0};
  const void *inputs[NET_INPUT_COUNT] = {ids};
  void *outputs[NET_OUTPUT_COUNT] = {sums};
  int32_t status = net_stream_step(stream, context, sizes, inputs, outputs);
  *sum = sums[0];
  return status;
}

int main(void) {
  net_stream *stream, *other;
  int64_t shape[NET_MAX_RANK] = {1, 1}, sizes[NET_SIZE_COUNT] = {1, 1, -99};
  float sum, first[2] = {5, 6};
  assert(net_create(2, &context) == NET_OK);
  assert(net_stream_new(&stream) == NET_OK && net_stream_new(&other) == NET_OK);
  assert(!net_stream_state(stream, PAST, shape));
  assert(net_stream_sizes(stream, sizes) == NET_OK && sizes[0] == 1 && sizes[2] == 0);

  assert(net_stream_set_state(stream, PAST, shape, first) == NET_OK);
  for (int step = 1; step <= 100; step++) {
    assert(feed(stream, 1, 2, &sum) == NET_OK && sum == 5 + 2 * step);
    assert(*(const int32_t *)net_stream_state(stream, STEP, NULL) == step);
  }
  assert(net_stream_sizes(stream, sizes) == NET_OK && sizes[2] == 101);

  const float *cache = net_stream_state(stream, PAST, shape);
  assert(shape[0] == 1 && shape[1] == 101 && cache[0] == 5 && cache[100] == 2);
  assert(net_stream_set_state(other, PAST, shape, cache) == NET_OK);
  assert(feed(other, 1, 9, &sum) == NET_OK && sum == 214);

  // None of these changes the state.
  assert(feed(stream, 2, 1, &sum) == NET_INVALID_SIZES);
  assert(net_result_shape(context, 0, shape) == NET_INVALID_ARGUMENT);
  assert(feed(stream, 0, 1, &sum) == NET_INVALID_SIZES);
  assert(feed(stream, 1, 10, &sum) == NET_INDEX_OUT_OF_RANGE && net_index_error(context));
  assert(feed(NULL, 1, 1, &sum) == NET_INVALID_ARGUMENT);
  assert(net_stream_step(stream, context, sizes, NULL, NULL) == NET_INVALID_ARGUMENT);
  assert(net_stream_set_state(stream, IDS, shape, first) == NET_INVALID_ARGUMENT);
  assert(net_stream_set_state(stream, PAST, shape, NULL) == NET_INVALID_ARGUMENT);
  assert(net_stream_set_state(stream, PAST, (int64_t[]){0, -1}, first) == NET_INVALID_SIZES);
  assert(net_stream_set_state(stream, PAST, (int64_t[]){1LL << 40, 1LL << 40}, first) ==
         NET_INVALID_SIZES);
  assert(feed(stream, 1, 1, &sum) == NET_OK && sum == 206);

  net_stream_reset(stream);
  assert(!net_stream_state(stream, STEP, NULL));
  assert(net_stream_set_state(stream, PAST, (int64_t[]){2, 1}, first) == NET_OK);
  assert(feed(stream, 2, 3, &sum) == NET_OK && sum == 8);
  assert(*(const int32_t *)net_stream_state(stream, STEP, NULL) == 1);

  net_stream_reset(stream);
  assert(feed(stream, 2, 3, &sum) == NET_OK && sum == 3);
  assert(feed(stream, 2, 4, &sum) == NET_OK && sum == 7);

  net_stream_free(stream);
  net_stream_free(other);
  net_stream_free(NULL);
  net_destroy(context);
  return 0;
}
