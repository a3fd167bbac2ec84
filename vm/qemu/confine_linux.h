/* The two guards behind vm/qemu/confine.h. Each needs no_new_privs first, and sets errno on
 * failure. */
#ifndef ESQ_VM_QEMU_CONFINE_LINUX_H
#define ESQ_VM_QEMU_CONFINE_LINUX_H

#include <fcntl.h>

#include "vm/qemu/confine.h"

#define LANDLOCK_WITH_SCOPES 6

/* The 1 is UFFD_USER_MODE_ONLY, which needs no privilege. */
#define QEMU_USERFAULTFD_FLAGS (O_CLOEXEC | 1)

/* 0 if the kernel has none. */
int landlock_version(void);
bool landlock_apply(int version, const char *program, bool script, const struct grants *grants);
bool landlock_apply_to_owner(int version, const char *home, const struct owner_needs *needs);

bool seccomp_is_available(void);
bool seccomp_apply(bool script, const struct grants *grants);
bool seccomp_apply_to_owner(void);

#endif
