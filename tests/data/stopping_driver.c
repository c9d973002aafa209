// Stops `endless()` of test_c_steering.py from a signal handler, in a library whose prefix is `net`.

#define _XOPEN_SOURCE 700

#include <assert.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/time.h>

#include "net.h"

static net_context *context;

static void stop(int signal) {
  (void)signal;
  net_stop(context);
}

// A stop between runs does nothing, so the timer repeats.
static void ring_every(long microseconds) {
  struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  assert(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

int main(void) {
  float x = 0, y;
  const void *inputs[] = {&x};
  void *outputs[] = {&y};
  struct sigaction action = {.sa_handler = stop};
  assert(net_create(2, &context) == NET_OK && sigaction(SIGALRM, &action, NULL) == 0);

  ring_every(1000);
  assert(net_run(context, NULL, inputs, outputs) == NET_STOPPED);
  ring_every(0);
  assert(!net_result_data(context, 0));
  assert(strcmp(net_run_error(context), "the run was stopped") == 0);

  x = 3;
  net_stop(context);
  net_stop(NULL);
  assert(net_run(context, NULL, inputs, outputs) == NET_OK && y == 192);
  assert(net_result_data(context, 0) == &y && !net_run_error(context));
  net_destroy(context);
  return 0;
}
