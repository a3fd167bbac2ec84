/* The stages' disks, and the VM that runs one of them. */
#include "vm/build/builder.h"

#include <inttypes.h>
#include <sodium.h>

#include "image/layers.h"
#include "util/files.h"
#include "vm/build/setup.h"
#include "vm/history.h"

/* Raise it when the same step would now leave another disk. */
#define STEP_FORMAT 1

uint64_t builder_disk_mib(const struct builder *builder, const struct image *image)
{
	return builder->request->disk_mib ? builder->request->disk_mib
					  : setup_roomy_disk_mib(image);
}

bool builder_begin_disk(struct builder *builder, const struct build_stage *stage, struct err *err)
{
	struct stage_disk *disk = &builder->disks[stage->index];
	const struct stage_disk *below =
		stage->parent ? &builder->disks[stage->parent->index] : NULL;

	disk->stage = stage;
	disk->image = below ? below->image : builder->images[stage->index];
	if (below)
		return builder_set_disk(builder, disk, &below->result, err);

	AUTO(free) char *start = xasprintf("%d %s %" PRIu64, STEP_FORMAT, disk->image->id,
					   builder_disk_mib(builder, disk->image));

	disk->result.id = short_digest(start, strlen(start));
	return true;
}

bool builder_set_disk(struct builder *builder, struct stage_disk *disk,
		      const struct step_result *result, struct err *err)
{
	AUTO(free) char *dir = xasprintf("%s/stage-%zu", builder->workshop, disk->stage->index);

	step_result_release(&disk->result);
	disk->result.id = result->id;
	if (!remove_tree(dir, err) || !make_dirs(dir, err))
		return false;
	for (size_t i = 0; i < result->layers.count; i++)
		if (!layers_add_frozen(dir, result->layers.items[i], err))
			return false;
	return layers_list(dir, &disk->result.layers, err);
}

static bool lay_out_disk(const struct builder *builder, const struct stage_disk *disk,
			 struct err *err)
{
	AUTO(free) char *dir = disk_dir(builder->home);
	uint64_t mib = builder_disk_mib(builder, disk->image);

	if (mib * MIB < disk->image->disk_bytes) {
		err_set(err, ERR_INVALID,
			"the disk cannot be smaller than that of %s, which has %s",
			disk->image->label, format_size(disk->image->disk_bytes).text);
		return err_hint(err, "give a larger --disk-size, or none");
	}
	return remove_tree(builder->home, err) && make_dirs(dir, err) &&
	       disk_fill(dir, strlist_vector(&disk->result.layers), mib * MIB, NULL, err);
}

bool builder_boot(struct builder *builder, const struct stage_disk *disk, bool online,
		  struct err *err)
{
	struct vm_options options = setup_vm_options(builder->options, disk->image);

	if (builder->vm && streq(builder->vm_disk.text, disk->result.id.text) &&
	    (builder->vm_is_online || !online))
		return true;
	vm_stop(take_ptr(&builder->vm));
	if (!builder->home)
		builder->home = path_join(builder->workshop, "vm");
	options.home = builder->home;
	if (online)
		options.network = builder->network;
	builder->vm_disk = disk->result.id;
	builder->vm_is_online = online;
	return lay_out_disk(builder, disk, err) && (builder->vm = vm_start(&options, err)) &&
	       vm_task(builder->vm, STRINGS("build-begin"), NULL, 0, NULL, err);
}

bool builder_freeze(struct builder *builder, struct stage_disk *disk, struct err *err)
{
	AUTO(step_result_release) struct step_result result = { 0 };
	char random[16];

	randombytes_buf(random, sizeof(random));
	builder->vm_disk = result.id = short_digest(random, sizeof(random));
	return vm_freeze_disk(builder->vm, &result.layers, err) &&
	       builder_set_disk(builder, disk, &result, err);
}
