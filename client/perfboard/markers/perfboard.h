/* perfboard.h: a program's own spans, for C and C++ on Linux. SPDX-License-Identifier: Apache-2.0
 *
 *     PERFBOARD_SCOPE("frame");                           until the end of the block
 *     perfboard_span span = perfboard_span_begin("load"); the name must last until the end
 *     perfboard_span_end(span);
 *     perfboard_instant("vsync");
 *     perfboard_counter("queue", 3);
 *     perfboard_async_begin("photo", id);                 one span across threads or processes
 *     perfboard_async_end("photo", id);
 *
 * Copy this file anywhere; there is nothing to link or set up. Nothing is written unless perfboard
 * is recording. The calls take no lock, allocate nothing, print nothing and leave errno alone, and
 * may be made from any thread and after fork. Define PERFBOARD_DISABLE to compile them away.
 */
#ifndef PERFBOARD_H
#define PERFBOARD_H

#if defined(__linux__) && !defined(PERFBOARD_DISABLE)
#define PERFBOARD_ENABLED_
#if defined(__STRICT_ANSI__) && !defined(_POSIX_C_SOURCE) && !defined(_XOPEN_SOURCE) && \
    !defined(_GNU_SOURCE)
#define _POSIX_C_SOURCE 200809L
#endif
#endif

#include <stdint.h>

typedef struct perfboard_span {
    const char *name; /* null if nobody was recording when it began */
    uint64_t start_ns;
} perfboard_span;

#ifdef PERFBOARD_ENABLED_

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#if !defined(__GLIBC__) || __GLIBC__ > 2 || (__GLIBC_MINOR__ >= 16 && !defined(__UCLIBC__))
#include <sys/auxv.h>
#endif

#ifndef O_CLOEXEC
#error "include perfboard.h first, or compile with -std=gnu99 or -D_POSIX_C_SOURCE=200809L"
#endif

#ifdef __cplusplus
extern "C" {
#elif !defined(__USE_MISC)
long syscall(long, ...);
#endif

/* Names that end in an underscore are internal. */

enum { PERFBOARD_NAME_BYTES_ = 256, PERFBOARD_LINE_BYTES_ = 6 * PERFBOARD_NAME_BYTES_ + 256 };
enum { PERFBOARD_NONE_, PERFBOARD_ALL_, PERFBOARD_ATTACHED_, PERFBOARD_LAUNCHED_ };

/* Only words, since older ARM cores have no 64-bit atomics. */
struct perfboard_state_ {
    unsigned tick; /* when it last looked for a file */
    int source;    /* which of the three files is open; a higher one wins */
    int fd;        /* 0 until the first recording */
    unsigned long device, inode;
    int has_read_environment;
    char launched_path[512];
};

/* Weak, so that all the files of a program share one. */
extern struct perfboard_state_ perfboard_state_v1_;
__attribute__((weak)) struct perfboard_state_ perfboard_state_v1_;

#ifdef __cplusplus
}
#endif

#define PERFBOARD_GET_(field) __atomic_load_n(&perfboard_state_v1_.field, __ATOMIC_ACQUIRE)
#define PERFBOARD_SET_(field, to) __atomic_store_n(&perfboard_state_v1_.field, to, __ATOMIC_RELEASE)
#define PERFBOARD_OPEN_FLAGS_ (O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)
#define PERFBOARD_RARE_ static __attribute__((noinline, unused))

static inline char *perfboard_put_text_(char *out, const char *text) {
    while (*text) *out++ = *text++;
    return out;
}

static inline char *perfboard_put_number_(char *out, uint64_t number, int least_digits) {
    char digits[20];
    int count = 0;
    for (; number || count < least_digits; number /= 10) digits[count++] = (char)('0' + number % 10);
    while (count) *out++ = digits[--count];
    return out;
}

static inline char *perfboard_put_microseconds_(char *out, uint64_t ns) {
    out = perfboard_put_number_(out, ns / 1000, 1);
    *out++ = '.';
    return perfboard_put_number_(out, ns % 1000, 3);
}

/* The length of the UTF-8 sequence of two to four bytes that begins here, or 0. */
static inline int perfboard_sequence_length_(const unsigned char *at) {
    int length = at[0] < 0xc2 ? 0 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : at[0] < 0xf5 ? 4 : 0;
    int lowest = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    int highest = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    int i;
    for (i = 1; i < length; i++, lowest = 0x80, highest = 0xbf)
        if (at[i] < lowest || at[i] > highest) return 0;
    return length;
}

static inline char *perfboard_put_name_(char *out, const char *name) {
    const unsigned char *text = (const unsigned char *)name;
    int at = 0, length;
    while (at < PERFBOARD_NAME_BYTES_ && text[at]) {
        if (text[at] < 0x20 || text[at] == '"' || text[at] == '\\') {
            out = perfboard_put_text_(out, "\\u00");
            *out++ = "0123456789abcdef"[text[at] >> 4];
            *out++ = "0123456789abcdef"[text[at++] & 15];
        } else if (text[at] < 0x80) {
            *out++ = name[at++];
        } else if ((length = perfboard_sequence_length_(text + at)) != 0) {
            while (length--) *out++ = name[at++];
        } else {
            *out++ = '?';
            at++;
        }
    }
    return out;
}

/* A privileged program must not append to a file that its caller names. */
static inline int perfboard_trusts_environment_(void) {
#ifdef AT_SECURE
    return !getauxval(AT_SECURE);
#else
    return getuid() == geteuid() && getgid() == getegid();
#endif
}

/* Read once, since getenv is unsafe while another thread calls setenv. */
static inline const char *perfboard_launched_path_(void) {
    char *copy = perfboard_state_v1_.launched_path;
    if (!PERFBOARD_GET_(has_read_environment)) {
        const char *path = perfboard_trusts_environment_() ? getenv("PERFBOARD_MARKERS") : NULL;
        if (path && strlen(path) < sizeof perfboard_state_v1_.launched_path)
            perfboard_put_text_(copy, path);
        PERFBOARD_SET_(has_read_environment, 1);
    }
    return copy;
}

/* Writing past the file size limit would kill the process with SIGXFSZ. */
static inline int perfboard_is_usable_(const struct stat *file) {
    struct rlimit limit;
    return S_ISREG(file->st_mode) && file->st_nlink > 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           (limit.rlim_cur == RLIM_INFINITY ||
            (uint64_t)file->st_size + (128u << 20) < (uint64_t)limit.rlim_cur);
}

static inline int perfboard_open_(int source) {
    char shared[64];
    char *end = perfboard_put_text_(shared, "/dev/shm/perfboard-markers.");
    const char *path = source == PERFBOARD_LAUNCHED_ ? perfboard_launched_path_() : shared;
    struct stat file;
    int fd;
    *(source == PERFBOARD_ALL_ ? perfboard_put_text_(end, "all")
                               : perfboard_put_number_(end, (uint64_t)getpid(), 1)) = '\0';
    fd = *path ? open(path, PERFBOARD_OPEN_FLAGS_) : -1;
    if (fd < 0) return -1;
    if (fstat(fd, &file) == 0 && perfboard_is_usable_(&file) &&
        (source == PERFBOARD_LAUNCHED_ || file.st_uid == 0 || file.st_uid == geteuid()))
        return fd;
    close(fd);
    return -1;
}

/* Our descriptor is replaced in place and never closed: another thread may be about to write to it,
 * and must not find that the number now belongs to one of the program's files. */
static inline int perfboard_switch_to_(int opened) {
    struct stat file;
    int fd = PERFBOARD_GET_(fd);
    if (opened < 0) return 0;
    /* High, so that a program that closes every descriptor is unlikely to reuse it, but below 64,
     * where growing the table would stall the thread. */
    fd = fd ? (int)syscall(SYS_dup3, opened, fd, O_CLOEXEC) : fcntl(opened, F_DUPFD_CLOEXEC, 60);
    close(opened);
    if (fd < 0 || fstat(fd, &file) != 0) return 0;
    PERFBOARD_SET_(device, (unsigned long)file.st_dev);
    PERFBOARD_SET_(inode, (unsigned long)file.st_ino);
    PERFBOARD_SET_(fd, fd);
    return 1;
}

static inline void perfboard_check_open_file_(void) {
    struct stat file;
    int fd = PERFBOARD_GET_(fd);
    if (!fd) return;
    if (fstat(fd, &file) != 0 || (unsigned long)file.st_dev != PERFBOARD_GET_(device) ||
        (unsigned long)file.st_ino != PERFBOARD_GET_(inode)) { /* the program has closed it */
        PERFBOARD_SET_(source, PERFBOARD_NONE_);
        PERFBOARD_SET_(fd, 0);
    } else if (PERFBOARD_GET_(source) && !perfboard_is_usable_(&file)) {
        PERFBOARD_SET_(source, PERFBOARD_NONE_);
        perfboard_switch_to_(open("/dev/null", PERFBOARD_OPEN_FLAGS_)); /* frees its memory */
    }
}

PERFBOARD_RARE_ void perfboard_look_(unsigned tick) {
    int saved_errno = errno, source;
    unsigned last = PERFBOARD_GET_(tick);
    /* A thread that read the clock just before the tick does not turn it back. */
    if (last == tick || last == tick + 1 ||
        !__sync_bool_compare_and_swap(&perfboard_state_v1_.tick, last, tick))
        return;
    perfboard_check_open_file_();
    for (source = PERFBOARD_LAUNCHED_; source > PERFBOARD_GET_(source); source--)
        if (perfboard_switch_to_(perfboard_open_(source))) PERFBOARD_SET_(source, source);
    errno = saved_errno;
}

static inline uint64_t perfboard_now_ns_(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* `more` is further members, each after a comma. */
PERFBOARD_RARE_ void perfboard_write_(char phase, const char *name, uint64_t ns, const char *more) {
    char line[PERFBOARD_LINE_BYTES_];
    char *out = perfboard_put_text_(line, "{\"ph\":\"");
    int saved_errno = errno, fd = PERFBOARD_GET_(fd);
    ssize_t written;
    *out++ = phase;
    out = perfboard_put_name_(perfboard_put_text_(out, "\",\"name\":\""), name);
    out = perfboard_put_number_(perfboard_put_text_(out, "\",\"pid\":"), (uint64_t)getpid(), 1);
    out = perfboard_put_text_(out, ",\"tid\":");
    out = perfboard_put_number_(out, (uint64_t)syscall(SYS_gettid), 1);
    out = perfboard_put_microseconds_(perfboard_put_text_(out, ",\"ts\":"), ns);
    out = perfboard_put_text_(perfboard_put_text_(out, more), "}\n");
    written = fd ? write(fd, line, (size_t)(out - line)) : 0;
    (void)written; /* there is nobody to tell */
    errno = saved_errno;
}

/* Whether anybody is recording: for skipping the work of building a name or a value. */
static inline int perfboard_is_recording(void) {
    struct timespec now;
    unsigned tick;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    tick = 1 + (unsigned)now.tv_sec * 8 + (unsigned)(now.tv_nsec >> 27); /* eight a second */
    if (__builtin_expect(tick != __atomic_load_n(&perfboard_state_v1_.tick, __ATOMIC_RELAXED), 0))
        perfboard_look_(tick);
    return __atomic_load_n(&perfboard_state_v1_.source, __ATOMIC_RELAXED) != PERFBOARD_NONE_;
}

/* The first look is made before any thread can race with it, so that none loses its first spans. */
static __attribute__((constructor)) void perfboard_start_(void) { perfboard_is_recording(); }

static inline perfboard_span perfboard_span_begin(const char *name) {
    perfboard_span span = {NULL, 0};
    if (perfboard_is_recording()) {
        span.name = name;
        span.start_ns = perfboard_now_ns_();
    }
    return span;
}

PERFBOARD_RARE_ void perfboard_write_span_(perfboard_span span) {
    char more[48];
    uint64_t duration_ns = perfboard_now_ns_() - span.start_ns;
    *perfboard_put_microseconds_(perfboard_put_text_(more, ",\"dur\":"), duration_ns) = '\0';
    if (perfboard_is_recording()) perfboard_write_('X', span.name, span.start_ns, more);
}

static inline void perfboard_span_end(perfboard_span span) {
    if (span.name) perfboard_write_span_(span);
}

static inline void perfboard_instant(const char *name) {
    if (name && perfboard_is_recording()) perfboard_write_('i', name, perfboard_now_ns_(), "");
}

PERFBOARD_RARE_ void perfboard_write_counter_(const char *name, double value) {
    char printed[40], more[64];
    char *out = perfboard_put_text_(more, ",\"args\":{\"value\":");
    const char *in;
    int saved_errno = errno;
    snprintf(printed, sizeof printed, "%.17g", value);
    errno = saved_errno;
    if (strchr(printed, 'n')) return; /* JSON has no nan or inf */
    for (in = printed; *in; in++) {   /* the locale may have another decimal point */
        if (strchr("0123456789e+-", *in)) *out++ = *in;
        else if (out[-1] != '.') *out++ = '.';
    }
    *perfboard_put_text_(out, "}") = '\0';
    perfboard_write_('C', name, perfboard_now_ns_(), more);
}

static inline void perfboard_counter(const char *name, double value) {
    if (name && perfboard_is_recording()) perfboard_write_counter_(name, value);
}

static inline void perfboard_async_(char phase, const char *name, uint64_t id) {
    char more[48];
    if (!name || !perfboard_is_recording()) return;
    *perfboard_put_number_(perfboard_put_text_(more, ",\"id\":"), id, 1) = '\0';
    perfboard_write_(phase, name, perfboard_now_ns_(), more);
}

static inline void perfboard_async_begin(const char *name, uint64_t id) {
    perfboard_async_('b', name, id);
}

static inline void perfboard_async_end(const char *name, uint64_t id) {
    perfboard_async_('e', name, id);
}

#else /* disabled, or not Linux */

static inline int perfboard_is_recording(void) { return 0; }
static inline perfboard_span perfboard_span_begin(const char *name) {
    perfboard_span span = {name, 0};
    return span;
}
static inline void perfboard_span_end(perfboard_span span) { (void)span; }
static inline void perfboard_instant(const char *name) { (void)name; }
static inline void perfboard_counter(const char *name, double value) { (void)name, (void)value; }
static inline void perfboard_async_begin(const char *name, uint64_t id) { (void)name, (void)id; }
static inline void perfboard_async_end(const char *name, uint64_t id) { (void)name, (void)id; }

#endif

#if defined(__GNUC__)
static inline void perfboard_leave_scope_(const perfboard_span *span) { perfboard_span_end(*span); }
#define PERFBOARD_SCOPE_AS_(number, name)                                                       \
    const perfboard_span perfboard_scope_##number __attribute__((cleanup(perfboard_leave_scope_), \
                                                                 unused)) = perfboard_span_begin(name)
#define PERFBOARD_SCOPE_NUMBERED_(number, name) PERFBOARD_SCOPE_AS_(number, name)
#define PERFBOARD_SCOPE(name) PERFBOARD_SCOPE_NUMBERED_(__COUNTER__, name)
#else
#define PERFBOARD_SCOPE(name) ((void)(name))
#endif

#endif /* PERFBOARD_H */
