/* What a QEMU that a guest has taken over may still do. docs/security.md describes it. */
#ifndef ESQ_VM_QEMU_CONFINE_H
#define ESQ_VM_QEMU_CONFINE_H

#include "util/err.h"
#include "util/strlist.h"

enum {
	GRANT_NETWORK = 1, /* IPv4 sockets, for the user-mode NIC */
	GRANT_KVM = 2,
	GRANT_EVERYTHING = 4, /* no confinement at all */
};

/* Zero is the least that QEMU runs with. */
struct grants {
	unsigned flags;
	int rewritten_fd; /* a read-only descriptor whose file QEMU opens for writing, or 0 */
};

/* Which guards this kernel has. */
struct guards {
	bool calls; /* seccomp */
	int files; /* the version of Landlock, or 0 */
	bool signals; /* Landlock keeps signals in, which a script needs */
};

struct guards confine_guards(void);

/* Whether the user set ESQ_CONFINE=off. */
bool confine_is_refused(void);

/* A script may start processes and read files, since nobody knows what it needs to find QEMU. */
bool confine_is_script(const char *program);

/*
 * Binds this process, which has one thread and is about to run program, with each guard that the
 * kernel has. It may then reopen its descriptors' files as it has them open. Those from 3 on are
 * numbered without a gap.
 */
bool confine_self(const char *program, const struct grants *grants, struct err *err);

/* What an owner needs beyond its own folder and the system's software. It owns the texts. */
struct owner_needs {
	char *qemu;
	char *rewritten; /* a memory file that an old QEMU can only open for writing, or NULL */
	struct strlist readable;
	bool kvm;
};

/* Whether the calls below bind anything here. */
bool can_confine_owner(void);

/* Binds this process, which has one thread, and all that it starts. */
bool confine_owner_files(const char *home, const struct owner_needs *needs, struct err *err);

/* For when it listens on its own unix sockets: it can then reach no other. */
bool confine_owner_sockets(struct err *err);

#endif
