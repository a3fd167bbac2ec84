/* The subcommands of `esq image`. */
#ifndef ESQ_CMD_IMAGE_IMAGE_H
#define ESQ_CMD_IMAGE_IMAGE_H

#include "cmd/cli/command.h"
#include "image/store.h"

extern const struct command cmd_image_prepare, cmd_image_key, cmd_image_ls, cmd_image_inspect,
	cmd_image_rm, cmd_image_gc, cmd_image_import, cmd_image_export, cmd_image_build;

/* `prepare` and `key` take the same. */
extern const struct opt image_prepare_options[];
extern const struct opt_group *const image_prepare_groups[];

bool image_store_from_args(struct store *store, const struct args *args, struct err *err);

/* The same for a command that downloads nothing, which warns of options for that. */
bool image_cache_from_args(struct store *store, const struct args *args, struct err *err);
void warn_of_download_options(const struct args *args);

/* Prints the name that --image takes for the image at dir, or with --json its row of `ls`. */
bool image_print_made(const struct store *store, const char *dir, const struct args *args,
		      struct err *err);

/* esq serve --prepare-image. */
bool image_prepare_for_serve(const struct args *args, struct err *err);

#endif
