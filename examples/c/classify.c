// Reads one digit's 64 pixels, from 0 to 16, on standard input, and prints which digit it is.
//
//   qnnc compile examples/digits/digits.qdq.onnx -o digits.so
//   cc examples/c/classify.c ./digits.so -I. -Wl,-rpath,'$ORIGIN' -o classify
//   ./classify < examples/c/digit.txt
//
// digit.txt is one of the held-out digits, whose source examples/digits/train.py credits.

#include <stdio.h>

#include "digits.h"

enum { PIXELS = 8 * 8, CLASSES = 10, WHITE = 16, THREADS = 2 };

static int fail(int32_t status) {
  fprintf(stderr, "classify: %s", digits_status_message(status));
  if (status == DIGITS_UNSUPPORTED_CPU) fprintf(stderr, ": %s", digits_missing_feature());
  fprintf(stderr, "\n");
  return 1;
}

int main(void) {
  float image[PIXELS], logits[CLASSES];
  for (int i = 0; i < PIXELS; i++) {
    if (scanf("%f", &image[i]) != 1) {
      fprintf(stderr, "classify: expected %d numbers, and got %d\n", PIXELS, i);
      return 1;
    }
    image[i] /= WHITE;
  }

  digits_context *context;
  int32_t status = digits_create(THREADS, &context);
  if (status != DIGITS_OK) return fail(status);

  const void *inputs[DIGITS_INPUT_COUNT] = {image};
  void *outputs[DIGITS_OUTPUT_COUNT] = {logits};
  status = digits_run(context, NULL, inputs, outputs); // this model has no symbolic sizes
  digits_destroy(context);
  if (status != DIGITS_OK) return fail(status);

  int best = 0;
  printf("%s:", digits_output(0)->name);
  for (int i = 0; i < CLASSES; i++) {
    printf(" %.9g", logits[i]);
    if (logits[i] > logits[best]) best = i;
  }
  printf("\ndigit: %d\n", best);
  return 0;
}
