#include "projector.h"

#include "model_handle.h"
#include "params.h"
#include "picture_cell.h"

#include <mtmd.h>

struct kb_projector {
    mtmd::context_ptr context;
    size_t width = 0; // of an embedding's rows
};

struct kb_picture {
    mtmd::input_chunks_ptr chunks{mtmd_input_chunks_init()};
};

namespace {

mtmd_context_params params_of(const kb_projector_options & options) {
    mtmd_context_params params = mtmd_context_params_default();
    params.use_gpu = *options.device != '\0';
    params.device = params.use_gpu ? kb::device_named(options.device) : nullptr;
    params.n_threads = options.threads;
    params.flash_attn_type = static_cast<llama_flash_attn_type>(options.flash_attention);
    params.image_min_tokens = options.min_tokens;
    params.image_max_tokens = options.max_tokens;
    params.print_timings = false;
    return params;
}

std::array<llama_pos, 4> position_of(const mtmd_input_chunk * chunk, size_t cell, llama_pos start) {
    const auto at = mtmd_image_tokens_get_decoder_pos(mtmd_input_chunk_get_tokens_image(chunk), start, cell);
    return {llama_pos(at.t), llama_pos(at.y), llama_pos(at.x), llama_pos(at.z)};
}

kb::PictureCell cell_of(const mtmd_input_chunk * chunk, size_t index) {
    kb::PictureCell cell{position_of(chunk, index, 0), position_of(chunk, index, 1)};
    for (size_t axis = 0; axis < cell.step.size(); ++axis) {
        cell.step[axis] -= cell.position[axis];
    }
    return cell;
}

} // namespace

kb_status kb_projector_measure(const char * path, const kb_projector_options * options,
                               kb_projector_memory * memory) {
    return kb::guard([&] {
        *memory = {};
        for (const auto & [device, bytes] : mtmd_get_memory_usage(path, params_of(*options)).backend_mem_usage) {
            const bool is_host = !device || ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
            (is_host ? memory->host_bytes : memory->device_bytes) += bytes;
        }
    });
}

kb_status kb_projector_open(const kb_model * model, const char * path, const kb_projector_options * options,
                            kb_projector ** projector, kb_projector_info * info) {
    return kb::guard([&] {
        auto handle = std::make_unique<kb_projector>();
        handle->context.reset(mtmd_init_from_file(path, model->model.get(), params_of(*options)));
        if (!handle->context) {
            throw kb::InvalidInput(kb::first_logged_error());
        }
        if (!mtmd_support_vision(handle->context.get())) {
            throw kb::InvalidInput("it is for sound, not for pictures");
        }
        handle->width = llama_model_n_embd_inp(model->model.get());
        info->is_causal = !mtmd_decode_use_non_causal(handle->context.get(), nullptr);
        info->max_cells = std::max(mtmd_get_memory_usage(path, params_of(*options)).image_max_tokens, 0);
        *projector = handle.release();
    });
}

void kb_projector_close(kb_projector * projector) { delete projector; }

kb_status kb_picture_open(const kb_projector * projector, int32_t width, int32_t height, const char * rgb,
                          kb_picture ** picture) {
    return kb::guard([&] {
        if (width < 1 || height < 1) {
            throw kb::InvalidInput("a picture needs at least one pixel");
        }
        const mtmd::bitmap bitmap(width, height, reinterpret_cast<const unsigned char *>(rgb));
        const mtmd_input_part part{nullptr, bitmap.ptr.get()}, * parts[] = {&part};
        auto handle = std::make_unique<kb_picture>();
        if (mtmd_tokenize_from_parts(projector->context.get(), handle->chunks.get(), parts, 1, false) != 0) {
            throw kb::InvalidInput("the projector cannot take it. " + kb::logged_errors());
        }
        *picture = handle.release();
    });
}

void kb_picture_close(kb_picture * picture) { delete picture; }

kb_status kb_picture_layout(const kb_picture * picture, kb_bytes ** layout) {
    return kb::guard([&] {
        std::vector<std::array<int32_t, 3>> entries;
        for (size_t index = 0; index < mtmd_input_chunks_size(picture->chunks.get()); ++index) {
            const mtmd_input_chunk * chunk = mtmd_input_chunks_get(picture->chunks.get(), index);
            size_t count = mtmd_input_chunk_get_n_tokens(chunk);
            if (mtmd_input_chunk_get_type(chunk) != MTMD_INPUT_CHUNK_TYPE_TEXT) {
                entries.push_back({int32_t(index), mtmd_input_chunk_get_n_pos(chunk), int32_t(count)});
                continue;
            }
            const llama_token * tokens = mtmd_input_chunk_get_tokens_text(chunk, &count);
            for (size_t at = 0; at < count; ++at) {
                entries.push_back({tokens[at], 0, 0});
            }
        }
        *layout = kb::pack(entries);
    });
}

kb_status kb_picture_encode(kb_projector * projector, const kb_picture * picture, int32_t index,
                            kb_bytes ** embedding) {
    return kb::guard([&] {
        const mtmd_input_chunk * chunk = mtmd_input_chunks_get(picture->chunks.get(), index);
        if (!chunk || mtmd_input_chunk_get_type(chunk) != MTMD_INPUT_CHUNK_TYPE_IMAGE) {
            throw std::out_of_range("the picture has no such chunk");
        }
        if (mtmd_encode_chunk(projector->context.get(), chunk) != 0) {
            throw std::runtime_error("a picture could not be encoded. " + kb::logged_errors());
        }
        std::vector<kb::PictureCell> cells;
        for (size_t cell = 0; cell < mtmd_input_chunk_get_n_tokens(chunk); ++cell) {
            cells.push_back(cell_of(chunk, cell));
        }
        std::unique_ptr<kb_bytes> bytes(kb::pack(cells));
        const auto * rows = reinterpret_cast<const char *>(mtmd_get_output_embd(projector->context.get()));
        bytes->data.append(rows, cells.size() * projector->width * sizeof(float));
        *embedding = bytes.release();
    });
}
