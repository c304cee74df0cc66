/* Linked into the frame loop, which has only spans, so that a run has the other markers too. */
#include "perfboard.h"

__attribute__((constructor)) static void announce(void) {
    perfboard_instant("started");
    perfboard_counter("textures", 3);
}
