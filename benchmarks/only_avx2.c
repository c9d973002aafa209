// Preloaded, it hides AVX-512 and VNNI from every engine in the process, so that each takes its
// AVX2 code. Linux makes `cpuid` fault, and the handler answers with those features cleared.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

// In leaf 7.
static const unsigned AVX512_IN_EBX = 0xDC230000, AVX512_IN_ECX = 0x5942;
static const unsigned AVX512_AND_AMX_IN_EDX = 0x3C0010C, VNNI_AND_BF16_IN_SUBLEAF_1 = 0x30;

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int signal_number, siginfo_t *info, void *context) {
    (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *instruction = (const unsigned char *)registers[REG_RIP];
    if (instruction[0] != 0x0f || instruction[1] != 0xa2) {
        signal(signal_number, SIG_DFL); // a true fault, which now happens again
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

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGSEGV, &action, NULL);
    if (allow_cpuid(0)) {
        perror("this CPU or kernel cannot make cpuid fault");
        exit(1);
    }
}
