/*
 * Who owns a file in the guest. The host's file always stays that of the user who runs esq. Any
 * other owner is noted in an extended attribute, which follows the file through renames, stops and
 * reverts. Where none can be stored, the node alone has the owner.
 */
#ifndef ESQ_VM_MOUNTS_OWNERS_H
#define ESQ_VM_MOUNTS_OWNERS_H

#include "vm/mounts/request.h"

/* Call with each stat that the guest is to get. An empty name means the descriptor itself. */
void owner_refresh(struct node *node, int dir, const char *name, const struct host_stat *st);

struct owner owner_of(const struct node *node, const struct host_stat *st);

/* For what the request has just made. False if its node must get the owner, by owner_keep. */
bool owner_store_maker(const struct request *request, const struct dir *dir, mode_t type);
void owner_keep(struct node *node, struct owner owner);

/* Serves the part of a SETATTR that is a chown. Returns 0 or an errno. */
int owner_change(const struct request *request, struct place *place);

#endif
