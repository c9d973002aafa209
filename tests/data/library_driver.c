// Calls a library whose prefix is `net` as its caller asks, knowing only what the header says.
//
// Each argument is one run on the same context: its sizes, separated by commas. The inputs come
// from standard input and the outputs go to standard output. Standard error gets a line for each
// run: the status, and then the shapes of the outputs.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

static size_t bytes_of(const net_tensor *tensor, const int64_t *shape) {
  size_t bytes = (size_t)tensor->element_bytes;
  for (int axis = 0; axis < tensor->rank; axis++) bytes *= (size_t)shape[axis];
  return bytes;
}

static int32_t run(net_context *context, const int64_t *sizes) {
  int64_t shape[NET_MAX_RANK];
  void *inputs[NET_INPUT_COUNT] = {0}, *outputs[NET_OUTPUT_COUNT] = {0};
  if (net_input_shape(sizes, 0, shape) != NET_OK) {
    int32_t status = net_run(context, sizes, (const void *const *)inputs, outputs);
    fprintf(stderr, "%" PRId32 "\n", status);
    return status == net_output_shape(sizes, 0, shape) ? NET_OK : NET_FAILED;
  }
  for (int i = 0; net_input(i); i++) {
    net_input_shape(sizes, i, shape);
    size_t bytes = bytes_of(net_input(i), shape);
    inputs[i] = malloc(bytes);
    if (fread(inputs[i], 1, bytes, stdin) != bytes) return NET_FAILED;
  }
  for (int i = 0; net_output(i); i++) {
    if (net_output(i)->is_held) continue;
    net_output_shape(sizes, i, shape);
    outputs[i] = malloc(bytes_of(net_output(i), shape));
  }

  fprintf(stderr, "%" PRId32, net_run(context, sizes, (const void *const *)inputs, outputs));
  for (int i = 0; net_result_shape(context, i, shape) == NET_OK; i++) {
    fprintf(stderr, " ");
    for (int axis = 0; axis < net_output(i)->rank; axis++)
      fprintf(stderr, "%s%" PRId64, axis ? "x" : "", shape[axis]);
    fwrite(outputs[i] ? outputs[i] : net_result_data(context, i), 1,
           bytes_of(net_output(i), shape), stdout);
  }
  fprintf(stderr, "\n");
  for (int i = 0; net_input(i); i++) free(inputs[i]);
  for (int i = 0; net_output(i); i++) free(outputs[i]);
  return NET_OK;
}

int main(int count, char **arguments) {
  net_context *context;
  int32_t status = net_create(3, &context);
  if (status == NET_UNSUPPORTED_CPU) fprintf(stderr, "lacks %s\n", net_missing_feature());
  for (int i = 1; i < count && status == NET_OK; i++) {
    int64_t sizes[NET_SIZE_COUNT + 1];
    char *rest = arguments[i];
    for (int size = 0; net_size_name(size); size++) sizes[size] = strtoll(rest + !!size, &rest, 10);
    status = run(context, sizes);
  }
  net_destroy(context);
  return status;
}
