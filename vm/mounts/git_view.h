/* How the server shows a work tree and its git directory (git_dir.h) to the guest. */
#ifndef ESQ_VM_MOUNTS_GIT_VIEW_H
#define ESQ_VM_MOUNTS_GIT_VIEW_H

#include "vm/mounts/request.h"

/* Whether the request would change what must stay as it is in those. */
bool git_forbids(const struct request *request);
bool git_protects(const struct fs *fs, const struct node *node);

/*
 * Git's files name paths of the host, so the guest gets other text for them. The first covers only
 * the pointer files, whose size differs too. The second serves a READ, if it is of such a file.
 */
bool git_pointer_for_guest(struct fs *fs, struct node *node, struct buf *text);
bool git_serve_read(struct request *request);

#endif
