#include "image/image.h"

#include "image/base.h"

struct image *image_open(const struct store *store, const char *name, struct err *err)
{
	return base_open(store, name ? name : DEFAULT_IMAGE, arch_host(), err);
}

void image_add_hold(struct image *image, int hold)
{
	image->holds = xreallocarray(image->holds, image->hold_count + 1, sizeof(int));
	image->holds[image->hold_count++] = hold;
}

void image_close(struct image *image)
{
	if (!image)
		return;
	for (size_t i = 0; i < image->hold_count; i++)
		close(image->holds[i]);
	free(image->holds);
	free(image->base.name);
	free(image->base.distribution);
	free(image->base.disk_sha256);
	free(image->base.wheel_version);
	free(image->dir);
	free(image->label);
	free(image->id);
	free(image->kernel);
	free(image->initrd);
	strlist_release(&image->layers);
	free(image);
}
