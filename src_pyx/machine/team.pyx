# A team of threads that lasts for one call from Python: none outlives it, spins during a callback or is lost in a fork.
#
# The caller leads. It posts phases of independent tasks, and a phase ends when its tasks are done, whoever did them.
# Each thread starts on its own range of tasks, so that their data stays in its cache, and then helps the others.

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint64_t


cdef extern from "<simd/machine.h>" nogil:
    const uint64_t FLUSH_DENORMALS
    uint64_t get_float_mode()
    void set_float_mode(uint64_t mode)
    int64_t atomic_read(int64_t* at)
    void atomic_write(int64_t* at, int64_t value)
    void atomic_add(int64_t* at, int64_t value)
    bint atomic_replace(int64_t* at, int64_t old, int64_t value)
    void relax()
    void yield_core()

cdef extern from "pythread.h" nogil:
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)

# Work is counted in vector multiply-adds; a core does some 6,000 in a microsecond.
cdef enum:
    WORK_WORTH_A_PHASE = 4_000  # for each thread
    WORK_WORTH_A_THREAD = 300_000
    WORK_BETWEEN_SIGNALS = 100_000_000
    TASK_BITS = 24  # a ticket is a phase's number above a count of tasks
    TASK_MASK = (1 << TASK_BITS) - 1
    DISMISSED = -1
    SPINS = 400
    MOST_THREADS = 4096

ctypedef void (*Task)(void* job, Py_ssize_t task, int thread) noexcept nogil

cdef struct Worker:
    int64_t claimed  # a ticket: how many tasks of this thread's range are taken
    Team* team
    int thread
    char[2 * LINE] apart

cdef struct Team:
    int64_t posted  # a ticket: how many tasks the current phase has
    Task task
    void* job
    int size
    Worker* workers
    char[2 * LINE] apart
    int64_t done  # by helpers, over all phases
    int64_t present
    char[2 * LINE] apart_too
    int64_t awaited
    uint64_t caller_mode
    double work

ctypedef int (*Lead)(void* job, Team* team) except -1 nogil


cdef int helpful_threads(int allowed, double phase_work, double call_work) noexcept nogil:
    allowed = min(allowed, <int>MOST_THREADS)
    return <int>max(1.0, min(<double>allowed, phase_work / WORK_WORTH_A_PHASE, call_work / WORK_WORTH_A_THREAD))


cdef inline void pause(int* spins) noexcept nogil:
    if spins[0] < SPINS:
        spins[0] += 1
        relax()
    else:
        yield_core()


cdef int64_t take_tasks(Team* team, int64_t posted, int thread) noexcept nogil:
    """Do tasks of the posted phase until none is left. A thread that comes too late can claim nothing."""
    cdef int64_t tasks = posted & TASK_MASK, phase = posted - tasks
    cdef int64_t first, count, seen, ticket, done = 0
    cdef int turn, owner
    for turn in range(team.size):
        owner = (thread + turn) % team.size
        first = groups(tasks * owner, team.size)
        count = groups(tasks * (owner + 1), team.size) - first
        while True:
            seen = atomic_read(&team.workers[owner].claimed)
            ticket = max(seen, phase)
            if ticket >= phase + count:
                break
            if atomic_replace(&team.workers[owner].claimed, seen, ticket + 1):
                team.task(team.job, first + ticket - phase, thread)
                done += 1
    return done


cdef void run_worker(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    cdef Team* team = worker.team
    cdef int64_t posted = 0, served = 0
    cdef int spins = 0
    set_float_mode(FLUSH_DENORMALS)
    while posted != DISMISSED:
        if posted == served:
            pause(&spins)
        else:
            atomic_add(&team.done, take_tasks(team, posted, worker.thread))
            served, spins = posted, 0
        posted = atomic_read(&team.posted)
    atomic_add(&team.present, -1)


cdef void run_phase(Team* team, Task task, void* job, Py_ssize_t tasks) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t posted
    cdef int spins = 0
    if team.size == 1 or tasks == 1 or tasks > TASK_MASK:
        for i in range(tasks):
            task(job, i, 0)
        return
    team.task, team.job = task, job
    posted = (atomic_read(&team.posted) | TASK_MASK) + 1 + tasks
    atomic_write(&team.posted, posted)
    team.awaited += tasks - take_tasks(team, posted, 0)
    while atomic_read(&team.done) != team.awaited:
        pause(&spins)


cdef int handle_signals(uint64_t caller_mode) except -1 with gil:
    set_float_mode(caller_mode)
    PyErr_CheckSignals()
    set_float_mode(FLUSH_DENORMALS)
    return 0


cdef inline int check_signals(Team* team, double work) except -1 nogil:
    """Between phases, let Ctrl-C land every few tens of milliseconds."""
    team.work += work
    if team.work > <double>WORK_BETWEEN_SIGNALS * team.size:
        team.work = 0
        handle_signals(team.caller_mode)
    return 0


cdef int run_team(Lead lead, void* job, int size) except -1:
    """Call `lead` without the GIL, with denormals flushed and `size - 1` helpers."""
    cdef Arena arena = Arena()
    cdef Team* team = <Team*>arena.zeros(1, sizeof(Team) + size * sizeof(Worker))
    cdef int thread, spins = 0
    team.size, team.workers, team.caller_mode = size, <Worker*>(team + 1), get_float_mode()
    for thread in range(1, size):
        team.workers[thread].team, team.workers[thread].thread = team, thread
        if PyThread_start_new_thread(run_worker, &team.workers[thread]) != <unsigned long>-1:
            atomic_add(&team.present, 1)
    try:
        with nogil:
            set_float_mode(FLUSH_DENORMALS)
            lead(job, team)
    finally:
        set_float_mode(team.caller_mode)
        atomic_write(&team.posted, DISMISSED)
        while atomic_read(&team.present):
            pause(&spins)
    return 0
