/* Works, loads two plugins in turn at one address, forks, and then becomes another program.
 * usage: lifecycle FIRST.so SECOND.so PROGRAM [ARGUMENT]... */
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>
#include "spin.h"

FRAME void in_parent(void) { SPIN(); }
FRAME void in_child(void) { SPIN(); }

FRAME void use_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "run"))();
    dlclose(plugin);
}

int main(int argc, char **argv) {
    in_parent();
    use_plugin(argv[1]);
    use_plugin(argv[2]);
    if (fork() == 0) {
        in_child();
        _exit(0);
    }
    wait(0);
    execv(argv[3], argv + 3);
    return 1;
}
