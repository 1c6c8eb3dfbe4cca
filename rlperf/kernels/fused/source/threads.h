// Worker threads for the host, shared by every kernel in the process. They are awake only while a Team lives.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#if defined(__APPLE__)
#include <pthread/qos.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysctl.h>
#endif

namespace rl {

enum { MAX_TASKS = 64, MAX_THREADS = 32 };
typedef unsigned long long TaskSet;

RL_INLINE index smaller(index a, index b) { return a < b ? a : b; }
RL_INLINE index larger(index a, index b) { return a < b ? b : a; }
RL_INLINE index ceil_div(index a, index b) { return (a + b - 1) / b; }

#if defined(__APPLE__)
// A chip may have several levels of them. An efficiency core would hold up every minibatch.
inline index performance_cores() {
  index total = 0;
  for (int level = 0;; ++level) {
    char key[48], name[48] = "";
    int cores = 0;
    size_t size = sizeof cores;
    snprintf(key, sizeof key, "hw.perflevel%d.logicalcpu", level);
    if (sysctlbyname(key, &cores, &size, nullptr, 0)) return total;
    snprintf(key, sizeof key, "hw.perflevel%d.name", level);
    size = sizeof name - 1;
    if (sysctlbyname(key, name, &size, nullptr, 0) ? level == 0 : strcmp(name, "Efficiency")) total += cores;
  }
}
#endif

// Asked at each call, since a process can be pinned at any time.
inline index usable_cores() {
  const char* chosen = getenv("RLPERF_THREADS");
  if (chosen && atoi(chosen) > 0) return atoi(chosen);
#if defined(__APPLE__)
  static const index fast = performance_cores();
  if (fast) return fast;
#else
  cpu_set_t allowed;
  if (!sched_getaffinity(0, sizeof allowed, &allowed)) return CPU_COUNT(&allowed);
#endif
  return sysconf(_SC_NPROCESSORS_ONLN);
}

// Spins for about as long as a small task takes; then the core goes to whoever else wants it.
inline void relax(unsigned& waited) {
  if (++waited > 4000) return (void)sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

struct Pool {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
  int busy = 0, started = 0, named = 0;
  alignas(128) TaskSet unclaimed = 0;
  int team_size = 0, tasks = 0, unfinished = 0;
  void (*function)(void*, index, index) = nullptr;
  void* context = nullptr;

  int size() { return __atomic_load_n(&team_size, __ATOMIC_ACQUIRE); }

  // A thread prefers the same tasks each time, whose data its cache holds; then it takes others' from the end.
  bool run_one(int thread) {
    const TaskSet open = __atomic_load_n(&unclaimed, __ATOMIC_ACQUIRE);
    const int threads = size();
    if (!open || thread >= threads) return false;
    const TaskSet own = open & (~0ull << thread * __atomic_load_n(&tasks, __ATOMIC_RELAXED) / threads);
    const int task = own ? __builtin_ctzll(own) : 63 - __builtin_clzll(open);
    if (!(__atomic_fetch_and(&unclaimed, ~(1ull << task), __ATOMIC_ACQ_REL) >> task & 1)) return true;
    // The claim may be on a later, smaller team's task, which has no scratch space for this thread.
    if (thread >= size()) return __atomic_fetch_or(&unclaimed, 1ull << task, __ATOMIC_RELEASE), false;
    function(context, task, thread);
    __atomic_fetch_sub(&unfinished, 1, __ATOMIC_RELEASE);
    return true;
  }

  static void* serve(void* address) {
    Pool& pool = *(Pool*)address;
    const int thread = __atomic_add_fetch(&pool.named, 1, __ATOMIC_RELAXED);
#if defined(__APPLE__)
    pthread_set_qos_class_self_np(QOS_CLASS_USER_INITIATED, 0);
#endif
    for (;;) {
      pthread_mutex_lock(&pool.mutex);
      while (thread >= pool.size()) pthread_cond_wait(&pool.wake, &pool.mutex);
      pthread_mutex_unlock(&pool.mutex);
      for (unsigned waited = 0; thread < pool.size();) pool.run_one(thread) ? void(waited = 0) : relax(waited);
    }
  }

  void grow(int workers) {
    if (started >= workers) return;
    sigset_t all, before;  // signals are for Python's threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t id; started < workers && !pthread_create(&id, nullptr, serve, this); ++started) pthread_detach(id);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
};

static Pool own_pool, *pool = &own_pool;

// The caller and up to `wanted - 1` workers. No task waits for a worker that has not woken yet,
// and results never depend on which thread ran a task.
class Team {
  int threads = 1;

 public:
  explicit Team(index wanted) {
    if (wanted > 1) wanted = smaller(smaller(wanted, MAX_THREADS), usable_cores());
    if (wanted <= 1 || __atomic_exchange_n(&pool->busy, 1, __ATOMIC_ACQUIRE)) return;
    threads = wanted;
    pool->grow(threads - 1);
    pthread_mutex_lock(&pool->mutex);
    __atomic_store_n(&pool->team_size, threads, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_broadcast(&pool->wake);
  }
  Team(const Team&) = delete;
  ~Team() {
    if (threads == 1) return;
    __atomic_store_n(&pool->team_size, 0, __ATOMIC_RELEASE);
    __atomic_store_n(&pool->busy, 0, __ATOMIC_RELEASE);
  }

  int size() const { return threads; }

  // work(task, thread) for each of at most MAX_TASKS tasks.
  template <class Work>
  void run(index tasks, Work work) {
    void (*function)(void*, index, index) = [](void* w, index task, index thread) { (*(Work*)w)(task, thread); };
    if (threads == 1) {
      for (index task = 0; task < tasks; ++task) function(&work, task, 0);
      return;
    }
    pool->function = function;
    pool->context = &work;
    __atomic_store_n(&pool->tasks, int(tasks), __ATOMIC_RELAXED);
    __atomic_store_n(&pool->unfinished, int(tasks), __ATOMIC_RELAXED);
    __atomic_store_n(&pool->unclaimed, ~0ull >> (MAX_TASKS - tasks), __ATOMIC_RELEASE);
    for (unsigned waited = 0; __atomic_load_n(&pool->unfinished, __ATOMIC_ACQUIRE);)
      pool->run_one(0) ? void(waited = 0) : relax(waited);
  }
};

// Where part `task` of `tasks` of n lanes begins: on a multiple of 64, so that each lane runs the same instructions.
RL_INLINE index part_start(index task, index tasks, index n) { return smaller(ceil_div(n, 64) * task / tasks * 64, n); }

}  // namespace rl

// The first library's pool serves the later ones. A forked child has none of its threads, and starts anew.
extern "C" void* share_pool(void* shared) {
  if (!shared) pthread_atfork(nullptr, nullptr, [] { rl::own_pool = rl::Pool(); });
  return rl::pool = shared ? (rl::Pool*)shared : &rl::own_pool;
}
