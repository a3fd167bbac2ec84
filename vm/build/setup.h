/* A long command that sets an image up, with its input streamed and its output shown by line. */
#ifndef ESQ_VM_BUILD_SETUP_H
#define ESQ_VM_BUILD_SETUP_H

#include "vm/vm.h"

struct setup {
	struct process *process;
	const char *action; /* completes "cannot ..." */
	int64_t timeout_ms; /* for setup_run_script; 0 for an hour */
	bool show; /* report each line of output */
	struct buf output; /* the end of stdout and stderr together */
	size_t unshown; /* how many of its last bytes are not yet a whole line */
	bool ended;
	struct process_result result;
};

/* A VM of image for such work: the user's machine, with none of their mounts or network. */
struct vm_options setup_vm_options(const struct vm_options *user, const struct image *image);

/* A disk size with room to install things over the image. */
uint64_t setup_roomy_disk_mib(const struct image *image);
/* A proxy that only reads from these mirrors, and leaves the host as the user's would. */
struct network_options setup_network(const struct vm_options *user, const char *const *mirrors);

/* Fill action and show first. The spec's stdin and stderr settings are ignored. */
bool setup_start(struct setup *setup, struct vm *vm, struct process_spec spec, struct err *err);

/* Blocks until the data is queued. It is a failure if the command has ended. */
bool setup_write(struct setup *setup, const void *data, size_t len, struct err *err);

/* Waits for the output to start with a newline, and takes that. The command's end is a failure. */
bool setup_await_newline(struct setup *setup, struct err *err);

/* Ends the input and waits. A status other than 0 is a failure, with the output as its detail. */
bool setup_finish(struct setup *setup, struct err *err);

/* All three steps for a shell script. args, which may be NULL, and input are the script's. */
bool setup_run_script(struct setup *setup, struct vm *vm, const char *script,
		      const char *const *args, const struct buf *input, struct err *err);

/* The same with no input, for a script whose output matters only if it fails. */
bool setup_run_quietly(struct vm *vm, const char *action, const char *script,
		       const char *const *args, struct err *err);

void setup_release(struct setup *setup);
#define auto_setup_release setup_release

#endif
