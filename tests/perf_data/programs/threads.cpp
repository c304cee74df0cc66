// Threads in templates, lambdas and operators, and in the allocator.
#include <cstdlib>
#include <thread>
#include "spin.h"

namespace app {
template <typename T> struct Job {
    FRAME T run() const { SPIN(); return T(); }
    FRAME void operator()(int count) { while (count--) { char *volatile p = new char[count % 4000]; delete[] p; } }
};
template <typename F> FRAME long call(F function) { return function(1) + 1; }
}

int main(int argc, char **argv) {
    std::thread threads[8];
    int count = atoi(argv[1]);
    for (int i = 0; i < count; i++)
        threads[i] = std::thread([] {
            app::Job<int> job;
            job(500000);
            sink += app::call([&](int) FRAME { SPIN(); return job.run() + 1; });
        });
    for (int i = 0; i < count; i++) threads[i].join();
}
