#ifndef ESQ_CMD_IMAGE_SECRETS_H
#define ESQ_CMD_IMAGE_SECRETS_H

#include "vm/build/containerfile.h"

/* Zero is an empty one. */
struct secret_list {
	struct build_secret *secrets;
	size_t count;
};

/* Reads each one's file or variable. Release the list after a failure too. */
bool secret_list_read(struct secret_list *list, const char *const *texts, struct err *err);
void secret_list_release(struct secret_list *list);
#define auto_secret_list_release secret_list_release

#endif
