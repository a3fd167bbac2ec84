/*
 * The owners that `esq serve` makes. They have no name, so they are known by the directory that
 * they were started in, and nothing of them is kept once they end, unless a rescue is due
 * (sandbox/rescue.h).
 */
#ifndef ESQ_SANDBOX_UNNAMED_H
#define ESQ_SANDBOX_UNNAMED_H

#include "sandbox/owner.h"
#include "util/strlist.h"

/* A new owner for the current directory. Sweeps away what dead ones left. */
struct owner *unnamed_claim(struct err *err);

/* The same for an owner that is its own only client: unnamed_list leaves it out. */
struct owner *unnamed_claim_private(struct err *err);

/* The directories of the living owners that were started in the current one, oldest first. */
bool unnamed_list(struct strlist *dirs, struct err *err);

/* The same from every directory, the private and the dead ones too. */
bool unnamed_list_all(struct strlist *dirs, struct err *err);

/* Whether a path with no link in it lies in one of those directories, which no guest can touch. */
bool unnamed_holds(const char *path);

/* Removes or rescues what killed owners left. */
void unnamed_sweep(void);

/* The same, and tells the user of each rescued sandbox that no command has told of yet. */
void unnamed_sweep_and_tell(void);

/* An owner's last act, after its VM's end. A log that is kept stays until the next unnamed_claim.
 */
void unnamed_remove(const struct owner *owner, bool keep_log);

#endif
