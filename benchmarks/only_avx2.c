// Preloaded, it hides AVX-512 and VNNI from every engine in the process, so that each takes its
// AVX2 code. Linux makes `cpuid` fault, and the handler answers with those features cleared.
//
// A program may handle or block SIGSEGV itself, as pytest, Ray and qemu do. So libc's functions for
// that are wrapped: this handler stays in place, and passes the true faults on.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

// In leaf 7.
static const unsigned AVX512_IN_EBX = 0xDC230000, AVX512_IN_ECX = 0x5942;
static const unsigned AVX512_AND_AMX_IN_EDX = 0x3C0010C, VNNI_AND_BF16_IN_SUBLEAF_1 = 0x30;

// The function that one below stands in front of.
#define LIBC(name) ({                              \
    static __typeof__(name) *found;                \
    if (!found) found = dlsym(RTLD_NEXT, #name);   \
    found;                                         \
})

static struct sigaction programs_action; // for SIGSEGV
static pid_t owner; // of that action, or 0 while nothing is hidden. A child of vfork shares it.

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void pass_on(siginfo_t *info, void *context) {
    struct sigaction action = programs_action;
    if (action.sa_flags & SA_RESETHAND) programs_action.sa_handler = SIG_DFL;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        LIBC(signal)(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    } else if (action.sa_flags & SA_SIGINFO) {
        action.sa_sigaction(SIGSEGV, info, context);
    } else {
        action.sa_handler(SIGSEGV);
    }
}

static void answer(int signal_number, siginfo_t *info, void *context) {
    (void)signal_number;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *instruction = (const unsigned char *)registers[REG_RIP];
    if (info->si_code != SI_KERNEL || instruction[0] != 0x0f || instruction[1] != 0xa2) {
        pass_on(info, context);
        return;
    }
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(0);
    if (leaf == 7 && subleaf == 0) {
        b &= ~AVX512_IN_EBX;
        c &= ~AVX512_IN_ECX;
        d &= ~AVX512_AND_AMX_IN_EDX;
    } else if (leaf == 7 && subleaf == 1) {
        a &= ~VNNI_AND_BF16_IN_SUBLEAF_1;
        d = 0;
    }
    registers[REG_RAX] = a;
    registers[REG_RBX] = b;
    registers[REG_RCX] = c;
    registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

// With the mask and the stack that the program's own handler expects.
static int install(void) {
    struct sigaction action = {.sa_sigaction = answer, .sa_mask = programs_action.sa_mask};
    action.sa_flags = SA_SIGINFO | SA_NODEFER | (programs_action.sa_flags & SA_ONSTACK);
    sigdelset(&action.sa_mask, SIGSEGV);
    return LIBC(sigaction)(SIGSEGV, &action, NULL);
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (number != SIGSEGV || owner != getpid()) return LIBC(sigaction)(number, action, old);
    struct sigaction previous = programs_action;
    if (action) programs_action = *action;
    if (old) *old = previous;
    return install();
}

sighandler_t signal(int number, sighandler_t handler) {
    if (number != SIGSEGV) return LIBC(signal)(number, handler);
    struct sigaction action = {.sa_handler = handler}, old;
    return sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

// A fault in a thread that blocks it would end the process.
static const sigset_t *without_faults(int how, const sigset_t *set, sigset_t *copy) {
    if (!owner || !set || how == SIG_UNBLOCK) return set;
    *copy = *set;
    sigdelset(copy, SIGSEGV);
    return copy;
}

int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
    sigset_t copy;
    return LIBC(sigprocmask)(how, without_faults(how, set, &copy), old);
}

int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    sigset_t copy;
    return LIBC(pthread_sigmask)(how, without_faults(how, set, &copy), old);
}

static int has_something_to_hide(void) {
    unsigned a, b, c, d;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    if (b & AVX512_IN_EBX) return 1;
    __cpuid_count(7, 1, a, b, c, d);
    return (a & VNNI_AND_BF16_IN_SUBLEAF_1) != 0;
}

static void become_owner(void) { owner = getpid(); }

__attribute__((constructor)) static void start(void) {
    if (!has_something_to_hide()) return;
    LIBC(sigaction)(SIGSEGV, NULL, &programs_action);
    become_owner();
    pthread_atfork(NULL, NULL, become_owner);
    if (install() || allow_cpuid(0)) {
        perror("this CPU or kernel cannot make cpuid fault");
        exit(1);
    }
}
