#include "tap_client.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <stdexcept>

#include "tap_services/v1/bs.grpc.pb.h"

namespace tap {
namespace {

namespace v1 = tap_services::v1;

std::vector<std::size_t> BlocksInUse(const MatrixArray& channel) {
  std::vector<std::size_t> blocks;
  const std::size_t size = channel.rows * channel.cols;
  for (std::size_t block = 0; block < channel.pages; ++block) {
    const auto first = channel.values.begin() + block * size;
    if (std::any_of(first, first + size, [](auto value) { return value != 0.0; })) blocks.push_back(block);
  }
  return blocks;
}

v1::Link DescribeLink(const Config& config, std::size_t rx, const std::vector<std::size_t>& blocks) {
  v1::Link link;
  link.mutable_indices()->Add(blocks.begin(), blocks.end());
  link.set_spacing_hz(config.resource_block_hz);
  link.set_rx(rx);
  link.set_panels(config.panels);
  link.set_pols(config.polarisations);
  // TAP's ports run along its rows first. Describing the panel turned on its side leaves them in 5G-LENA's order.
  link.set_rows(config.horizontal);
  link.set_cols(config.vertical);
  return link;
}

// The contract wants row-major [time or ue, rx, port, subcarrier], little-endian as this code assumes its host to be.
void WriteChannels(const MatrixArray* channels, std::size_t count, const std::vector<std::size_t>& blocks,
                   v1::Tensor& tensor) {
  std::vector<std::complex<double>> samples;
  for (std::size_t index = 0; index < count; ++index)
    for (std::size_t rx = 0; rx < channels->rows; ++rx)
      for (std::size_t tx = 0; tx < channels->cols; ++tx)
        for (const auto block : blocks) samples.push_back(channels[index](rx, tx, block));
  tensor.set_data_type(v1::DATA_TYPE_COMPLEX128);
  for (const auto length : {count, channels->rows, channels->cols, blocks.size()}) tensor.add_shape(length);
  tensor.set_data(samples.data(), samples.size() * sizeof samples[0]);
}

// The weights come as row-major [layer, port, subband], with the layers that are served first.
MatrixArray ReadPrecoder(const v1::Precoder& message, const std::vector<std::size_t>& blocks, std::size_t pages) {
  const std::string& bytes = message.weights().data();
  std::vector<std::complex<float>> weights(bytes.size() / sizeof(std::complex<float>));
  std::memcpy(static_cast<void*>(weights.data()), bytes.data(), weights.size() * sizeof weights[0]);
  const std::size_t rank = *std::max_element(message.ranks().begin(), message.ranks().end());
  MatrixArray precoder(message.weights().shape(1), rank, pages);
  std::size_t next = 0;
  for (std::size_t layer = 0; layer < rank; ++layer)
    for (std::size_t tx = 0; tx < precoder.rows; ++tx)
      for (const auto block : blocks) precoder(tx, layer, block) = weights.at(next++);
  return precoder;
}

std::shared_ptr<grpc::Channel> Connect(const std::string& address,
                                       const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

std::unique_ptr<grpc::ClientContext> NewContext(const Config& config, std::chrono::minutes patience) {
  auto context = std::make_unique<grpc::ClientContext>();
  context->set_deadline(std::chrono::system_clock::now() + patience);
  if (!config.token.empty()) context->AddMetadata("authorization", "Bearer " + config.token);
  return context;
}

}  // namespace

Calibrated Calibrate(const std::string& bs_address, const Config& config, const std::vector<MatrixArray>& channels,
                     const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  if (channels.empty()) throw std::runtime_error("calibrating needs the channels of a few dozen UEs");
  std::vector<std::size_t> shared;
  for (const auto& channel : channels) {
    if (channel.rows != channels[0].rows || channel.cols != channels[0].cols || channel.pages != channels[0].pages)
      throw std::runtime_error("the channels to calibrate from differ in shape");
    const auto blocks = BlocksInUse(channel);
    if (shared.empty()) shared = blocks;
    if (blocks.empty()) continue;
    const auto is_unused = [&](auto block) { return !std::binary_search(blocks.begin(), blocks.end(), block); };
    shared.erase(std::remove_if(shared.begin(), shared.end(), is_unused), shared.end());
    if (shared.empty()) throw std::runtime_error("the channels to calibrate from share no block in use");
  }

  v1::CalibrateRequest request;
  *request.mutable_link() = DescribeLink(config, channels[0].rows, shared);
  request.mutable_link()->set_saved(config.saved_link);
  WriteChannels(channels.data(), channels.size(), shared, *request.mutable_channels());
  v1::CalibrateResponse response;
  const auto context = NewContext(config, std::chrono::minutes(10));
  const auto stub = v1::BsService::NewStub(Connect(bs_address, credentials));
  const grpc::Status status = stub->Calibrate(context.get(), request, &response);
  if (!status.ok()) throw std::runtime_error(status.error_message());
  return {response.changed() ? response.saved() : config.saved_link, response.changed(), response.saving(),
          response.summary()};
}

Client::Client(const std::string& address, Config config, const std::shared_ptr<grpc::ChannelCredentials>& credentials)
    : config_(std::move(config)), stub_(v1::UeService::NewStub(Connect(address, credentials))) {}

Feedback Client::Report(const MatrixArray& channel, double noise_var) const {
  const auto blocks = BlocksInUse(channel);
  if (blocks.empty()) return {MatrixArray(channel.cols, 0, channel.pages), 0};

  v1::EncodeRequest request;
  *request.mutable_link() = DescribeLink(config_, channel.rows, blocks);
  request.mutable_encoder()->set_max_bits(config_.max_bits);
  WriteChannels(&channel, 1, blocks, *request.add_windows()->mutable_samples());
  v1::PrecoderOptions& options = *request.mutable_outputs()->mutable_precoder();
  options.set_scheme(v1::SCHEME_SVD);
  options.set_normalisation(v1::NORMALISATION_TOTAL);
  if (config_.ue_chooses_rank) {
    request.mutable_encoder()->set_auto_layers(true);
    request.mutable_windows(0)->set_data_noise_var(noise_var);
  } else {
    options.set_max_rank(config_.max_rank);
    options.set_noise_var(noise_var);
  }

  // The saved link goes with the first call, and later only to a service that has not got it, as after a restart.
  v1::EncodeResponse response;
  const auto send = [&](std::uint64_t calibration) {
    request.mutable_link()->set_calibration(calibration);
    if (calibration == 0) request.mutable_link()->set_saved(config_.saved_link);
    return stub_->Encode(NewContext(config_, std::chrono::minutes(1)).get(), request, &response);
  };
  grpc::Status status = send(*calibration_);
  if (status.error_code() == grpc::StatusCode::FAILED_PRECONDITION) status = send(0);
  if (!status.ok()) throw std::runtime_error(status.error_message());
  *calibration_ = response.calibration();
  const v1::EncodeResult& result = response.results(0);
  if (result.answer().status().code() != v1::CODE_OK) throw std::runtime_error(result.answer().status().message());
  const v1::Answer& answer = result.answer();
  return {ReadPrecoder(answer.precoder(), blocks, channel.pages), result.report().bits(),
          {answer.sinr_db().begin(), answer.sinr_db().end()}};
}

}  // namespace tap
