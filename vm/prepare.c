#include "vm/prepare.h"

#include "vm/job.h"

struct image *prepare_choose(const struct store *store, const struct vm_options *options,
			     struct err *err)
{
	return image_open(store, options->image, err);
}

static bool take_snapshot(const struct vm_options *user, const struct image *image, struct err *err)
{
	struct vm_options options = job_vm_options(user, image);

	options.memory_mib = user->memory_mib;
	options.disk_mib = user->disk_mib;

	AUTO(sandbox_stop) struct sandbox *sandbox = sandbox_start(&options, err);

	return sandbox;
}

struct image *prepare_for_directory(const struct store *store, const struct vm_options *options,
				    struct err *err)
{
	AUTO(image_close) struct image *image = prepare_choose(store, options, err);

	return image && take_snapshot(options, image, err) ? take_ptr(&image) : NULL;
}
