/* The guest's ordinary users: those with ids from 1000 to 59999. Each call blocks. */
#ifndef ESQ_VM_GUEST_USERS_H
#define ESQ_VM_GUEST_USERS_H

#include "util/json.h"
#include "vm/vm.h"

/* An array of name, uid, gid, home and shell, which the caller frees. */
cJSON *users_list(struct vm *vm, struct err *err);

/* Returns the new user's entry, which the caller frees. ERR_CONFLICT if the user exists. */
cJSON *users_add(struct vm *vm, const char *name, struct err *err);

/* Kills the user's processes. ERR_NOT_FOUND if there is no such user. */
bool users_remove(struct vm *vm, const char *name, bool keep_home, struct err *err);

bool users_check_name(const char *name, struct err *err);

#endif
