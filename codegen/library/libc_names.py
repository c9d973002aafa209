"""The prefixes with which a library would export a function of libc."""

# A library that exported one of these would replace it for the whole program. They are the names
# in glibc, musl, Bionic and macOS that end as one of ours does. They are listed rather than looked
# up, so that a file gets the same names on every machine.
_IN_LIBC = {
    "create": """
        argz authdes authdes_pk authnone authunix clnt clntraw clnttcp clntudp clntunix
        dispatch_data dispatch_group dispatch_io dispatch_queue dispatch_semaphore dispatch_source
        epoll memfd os_log pthread pthread_key semaphore svcfd svcraw svctcp svcudp svcunix
        svcunixfd task thrd thread timer timerfd tss xdrmem xdrrec xdrstdio
    """,
    "destroy": """
        cnd mtx posix_spawn_file_actions posix_spawnattr pthread_attr pthread_barrier
        pthread_barrierattr pthread_cond pthread_condattr pthread_mutex pthread_mutexattr
        pthread_rwlock pthread_rwlockattr pthread_spin sem
    """,
    "run": "svc",
}

TAKEN = {prefix: f"{prefix}_{end}" for end, words in _IN_LIBC.items() for prefix in words.split()}
"""For each prefix, the function."""
