/*
 * A project's config file arrives with a clone, and the guest may edit it. So whatever it asks for
 * beyond the project's folder, which is the current directory, needs the user's approval.
 */
#ifndef ESQ_CMD_OPTIONS_CONFIG_TRUST_H
#define ESQ_CMD_OPTIONS_CONFIG_TRUST_H

#include "cmd/options/config_file.h"

bool setting_needs_approval(const struct config_file *file, const struct setting *setting);

/* True also if it needs none. */
bool config_is_approved(const struct config_file *file);

/* Approves the file as it is now. */
bool config_approve(const struct config_file *file, struct err *err);

/* For a file that has a `name`. That approval outlasts edits of the other keys. */
bool config_name_is_approved(const struct config_file *file);
bool config_approve_name(const struct config_file *file, struct err *err);

/* Asks on the terminal unless the file is approved or granted is set. A no is ERR_USAGE. */
bool config_seek_approval(const struct config_file *file, bool granted, struct err *err);

/* Copies a proxy policy to where no guest can edit it. Returns the path, which the caller frees. */
char *config_copy_policy(const char *path, struct err *err);

/* Adds the paths of the approvals whose project file is gone. */
bool config_stale_approvals(struct strlist *paths, struct err *err);

#endif
