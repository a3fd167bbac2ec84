/* What the files that carry out a Containerfile's plan share. */
#ifndef ESQ_VM_BUILD_BUILDER_H
#define ESQ_VM_BUILD_BUILDER_H

#include "image/containerfile/plan.h"
#include "image/steps.h"
#include "vm/build/containerfile.h"
#include "vm/vm.h"

#define SCRATCH_IMAGE "scratch"

/* A stage's disk, after some of its steps. */
struct stage_disk {
	const struct build_stage *stage;
	const struct image *image;
	struct step_result result; /* with links of the workshop's own to the layers */
};

struct builder {
	const struct store *store;
	const struct vm_options *options;
	const struct build_request *request;
	struct build_plan plan;
	struct image **images; /* by the index of their stage; NULL for other stages */
	size_t image_count;
	struct stage_disk *disks; /* likewise, for every stage */
	const char *mirrors[2];
	struct network_options network; /* what its steps may reach */
	char *workshop;

	/* One VM runs at a time, and only once a step is not in the cache. */
	struct vm *vm;
	char *home;
	struct short_text vm_disk; /* the id of what is on its disk */
	bool vm_is_online;
};

/* builder_bases.c: a plan_request's describe. Pulls or prepares the image if need be. */
bool builder_open_image(struct build_stage *stage, void *builder, struct err *err);

/* builder_machine.c */

uint64_t builder_disk_mib(const struct builder *builder, const struct image *image);

/* Starts a stage's disk as that of its parent or its image. */
bool builder_begin_disk(struct builder *builder, const struct build_stage *stage, struct err *err);

/* Makes the result the disk's state, whatever becomes of the files that it names. */
bool builder_set_disk(struct builder *builder, struct stage_disk *disk,
		      const struct step_result *result, struct err *err);

/* Makes builder->vm one that runs that disk. */
bool builder_boot(struct builder *builder, const struct stage_disk *disk, bool online,
		  struct err *err);

/* After a step: takes what the VM has written as the disk's new state. */
bool builder_freeze(struct builder *builder, struct stage_disk *disk, struct err *err);

/* builder_inputs.c */

/* Finds what is missing or impossible, with no VM. */
bool builder_check_input(const struct builder *builder, const struct build_step *step,
			 const struct build_input *input, struct err *err);

/* Takes the files of an input out of their stage, for builder_send_input. It may boot that stage.
 */
bool builder_fetch_input(struct builder *builder, const struct build_input *input, struct err *err);

/*
 * Adds to key what stands for the input's content. With a dir, it also sends that content there, so
 * the key is of what was really sent.
 */
bool builder_send_input(struct builder *builder, const struct build_step *step,
			const struct build_input *input, const char *dir, struct buf *key,
			struct err *err);

/* NULL if the secret was not given. */
const struct build_secret *builder_secret(const struct builder *builder, const char *id);

/* builder_download.c: fetches a URL for ADD, as a step could. The caller frees the file's path. */
char *builder_download(struct builder *builder, const char *url, const char *sha256,
		       struct err *err);

/* builder_steps.c: takes each step from the cache, or runs it. */
bool builder_make_stage(struct builder *builder, const struct build_stage *stage, struct err *err);

#endif
