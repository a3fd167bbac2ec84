/* One QEMU process. It gets descriptors, not paths, is confined, and dies with its owner. */
#ifndef ESQ_VM_QEMU_QEMU_H
#define ESQ_VM_QEMU_QEMU_H

#include "image/fetch/qemu_install.h"
#include "util/fdlist.h"
#include "vm/qemu/confine.h"
#include "vm/qemu/qmp.h"

/* The first argument of the re-exec through which QEMU starts. */
#define QEMU_LAUNCHER_ARG "--internal-run-qemu"

/* A command line in the making, with the descriptors that it names. Zero is an empty one. */
struct qemu_command {
	struct strlist args;
	struct fdlist fds;
	struct grants grants;
	int first_errno; /* a failure on the way; qemu_start reports it */
};

/* Gives QEMU a copy of fd, and returns the number that it has there. */
int qemu_command_add_fd(struct qemu_command *command, int fd);

/* Adds an option whose value is prefix and a socket's number, and returns the host's end of it. */
int qemu_command_add_socket(struct qemu_command *command, const char *option, const char *prefix);

/* The same for a character device of that id. */
int qemu_command_add_chardev(struct qemu_command *command, const char *id);

/* A qcow2 file as a block node. Without durable, nothing syncs. */
struct qemu_layer {
	const char *node;
	const char *backing_node; /* or NULL */
	bool writable, durable;
};

void qemu_command_add_layer(struct qemu_command *command, const struct qemu_layer *layer, int fd);

/* The node's options, for a file that QEMU knows by that path; NULL if the node is open already. */
cJSON *qemu_layer_options(const struct qemu_layer *layer, const char *path);

void qemu_command_release(struct qemu_command *command);
#define auto_qemu_command_release qemu_command_release

struct qemu;

/*
 * Adds QMP monitors and a character device named console, whose output is kept for errors. A QEMU
 * that stops its VM after an error is ended.
 */
struct qemu *qemu_start(const struct qemu_install *install, struct qemu_command *command,
			struct err *err);

struct qmp *qemu_qmp(struct qemu *qemu);
pid_t qemu_pid(const struct qemu *qemu);

/*
 * Call after a failure. If QEMU has ended, replaces the error with the reason; either way adds the
 * end of the console. Any thread may call. Returns false.
 */
bool qemu_explain(struct qemu *qemu, struct err *err);

/* Kills the process and waits for it. Accepts NULL. */
void qemu_free(struct qemu *qemu);
DEFINE_AUTO(qemu_free, struct qemu *)

/* What the re-exec does with the arguments after QEMU_LAUNCHER_ARG. Returns only on failure. */
void qemu_launcher_main(char **argv, struct err *err);

#endif
