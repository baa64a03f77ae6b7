/* What C shares with Python. layout.py reads this file, so keep to one plain field a line. */
#pragma once
#include <stdint.h>

/* The head of a record that can be looked up. */
struct entry {
    struct entry *chained;
    uint64_t key;
};

struct frame {
    struct entry entry;
    char *path;     /* A binary, or a Python file. */
    char *function; /* Only a Python frame has one. Its texts are backslash-escaped. */
    uint64_t place; /* The address within the binary, or the line. */
};

/* One function, called from one stack, with one kernel. */
struct site {
    struct entry entry;
    char *function;
    char *kernel;
    struct frame **frames; /* Innermost first. */
    uint64_t depth;
    uint64_t test; /* How many tests of a C++ suite had ended before. */
    uint64_t frees_null;
    uint64_t is_in_library; /* cuBLAS or the like made the call, for its own work. */
    uint64_t may_be_runtime_query; /* Only its symbols can tell whether the runtime made the call for itself. */
    uint64_t run; /* The next four fields belong to this run. */
    uint64_t count;
    uint64_t count_to_fault; /* As it was when the first call was failed. */
    struct site *reached_before;
    struct site *released_from;
    uint64_t rules_armed; /* When the next two were filled: a bit for each rule. */
    uint64_t asked;
    uint64_t selected;
};

struct resource {
    struct entry entry;
    struct resource *older; /* Among the live ones. */
    struct resource *newer;
    struct site *site; /* Null if no run answers for it. */
    uint64_t run;
    uint64_t handle;
    uint64_t size;
    uint64_t context; /* 0 if it ends with none. */
    uint64_t count;   /* 0 once it is released. */
    uint64_t refused; /* How many of its releases were failed. */
    uint64_t rules_armed;
    uint64_t charged; /* The rules whose budgets it is on. */
    struct kind *kind;
    struct hook *release; /* How to make the refused release. */
    uint64_t release_size;
    struct site *released_by; /* Or refused to. */
    uint64_t releases_before; /* Its turn among the remembered releases. */
    uint64_t async_error_run; /* The run in which a communicator was given an asynchronous error. */
    uint64_t settled;         /* The shim released it on the program's behalf. */
};

struct event {
    struct site *site;
    uint64_t handle;
    uint64_t size;
    uint64_t status;
};

struct firing {
    struct event event;
    char *spec;
    char thread[64];
};

/* A link of the list of firings, which each run fills again from the start. */
struct kept_firing {
    struct kept_firing *next;
    struct firing firing;
};

/* A fault that the program armed itself, through faultcuda.hpp. */
struct scoped_fault {
    struct scoped_fault *older;
    uint64_t test; /* As for a site. */
    char *spec;
};

struct bad_release {
    struct event event;
    struct site *earlier; /* Null if it is only that CUDA refused it. */
};

struct real_error {
    struct event event;
    uint64_t after_fault;
};

/* Work that was held back, and a call that came before it had run. */
struct hazard {
    struct site *queued;
    struct site *later;
    uint64_t has_new_source; /* The work is a copy, and its source had changed by then. */
    uint64_t is_certain;
};

struct thread_stack {
    struct site *site;
    uint64_t id;
    char thread[64];
};

/* What one run did. `begin` clears it. */
struct log {
    struct site *reached;
    uint64_t events;
    uint64_t events_before_firing;
    uint64_t firings;
    uint64_t bad_releases;
    uint64_t retirements;
    uint64_t thread_stacks;
    struct site *crash;
    uint64_t crash_signal;
    struct firing last_firing;
    struct event timeline[64]; /* A ring, which stops half a turn after the first firing. */
    struct kept_firing *last_kept;
    struct scoped_fault *scoped;
    struct bad_release bad[100];
    struct thread_stack threads[64];
    uint64_t retired[1024];
    struct site *orphaned_by; /* The latest call that ended a context, and what went with it. */
    uint64_t orphanings;
    struct event orphans[32];
    uint64_t real_error_count;
    struct real_error real_errors[32];
    uint64_t hazard_count;
    struct hazard hazards[32];
    struct site *last_held;
    uint64_t left_error; /* The runtime's last error when main returned. */
};

/* The head of the mapped file. Every other record follows it, and pointers are those of the process that wrote it. */
struct trace {
    uint64_t address;
    uint64_t used;
    uint64_t lost; /* The errno with which recording stopped. */
    uint64_t pid;
    uint64_t started;
    uint64_t in_command;
    uint64_t is_simulated;
    uint64_t tests_ended;
    uint64_t arguments_size;
    char arguments[4096]; /* The start of the process's command line. Each word ends in a zero. */
    uint64_t run;
    uint64_t whole_stacks; /* Every counted call gets a stack, as in a sweep. */
    uint64_t paused; /* Calls are not counted or failed, as while a shared fixture is set up. */
    uint64_t sticky;
    uint64_t pending;
    uint64_t has_started_cuda;
    uint64_t has_inherited_cuda; /* It was forked after that. CUDA refuses each call, so no rule applies. */
    uint64_t exiting;
    uint64_t unwound; /* The program ended by returning from main, or Python did. */
    struct resource *newest_resource;
    struct kept_firing *kept_firings;
    struct log log;
};

/* A `Fault`, whose fields and properties explain these. */
struct rule {
    uint64_t matches;
    uint64_t error;
    uint64_t statuses[16]; /* The error as each library reports it. */
    uint64_t sticky;
    uint64_t breaks_capture;
    uint64_t at_exit;
    uint64_t nth;
    uint64_t times; /* 0 for no end. */
    uint64_t onward; /* After the nth match, every call of `onward_family` fails. */
    uint64_t min_size;
    uint64_t limited;
    uint64_t limits_device_memory;
    uint64_t memory_limit;
    uint64_t all_fallible;
    uint64_t library; /* A bit for the library whose calls it fails. */
    uint64_t needs;   /* The effect through which a call that succeeds reports the error. */
    uint64_t reaches_pools;
    uint64_t is_for_one_stack; /* As a sweep's are. What follows from it then stays out of the libraries. */
    uint64_t twin_skipped;
    uint64_t twin_performed;
    char family[16];
    char onward_family[16];
    char functions[512]; /* Each between spaces. */
    char thread[64];
    char matcher_socket[16]; /* It judges at=, kernel= and stack=, if the rule has one of them. */
    char spec[8192];
};

/* How to read this interpreter's stack: its functions, then offsets in bytes. */
struct python {
    uint64_t Py_IsInitialized;
    uint64_t Py_AddPendingCall;
    uint64_t PyGILState_GetThisThreadState;
    uint64_t PyCode_Addr2Line;
    uint64_t PyCode_Type;
    uint64_t PyUnicode_GetLength;
    uint64_t PyUnicode_ReadChar;
    uint64_t _PyEval_EvalFrameDefault;
    uint64_t string_hash;
    uint64_t main_thread;
    uint64_t thread_cframe; /* 0 if the thread's state holds the frame itself. */
    uint64_t current_frame;
    uint64_t frame_code;
    uint64_t frame_previous;
    uint64_t frame_instruction;
    uint64_t code_filename;
    uint64_t code_qualname;
    uint64_t code_first_traceable;
    uint64_t code_instructions;
};
