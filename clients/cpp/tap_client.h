// One blocking call from a channel to precoders and a bit count, in 5G-LENA's layouts.
#pragma once

#include <grpcpp/grpcpp.h>

#include <atomic>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tap_services/v1/ue.grpc.pb.h"

namespace tap {

// A column-major stack of matrices, laid out as ns-3's ComplexMatrixArray.
struct MatrixArray {
  MatrixArray(std::size_t rows, std::size_t cols, std::size_t pages)
      : rows(rows), cols(cols), pages(pages), values(rows * cols * pages) {}

  std::complex<double>& operator()(std::size_t row, std::size_t col, std::size_t page) {
    return values[row + rows * (col + cols * page)];
  }
  const std::complex<double>& operator()(std::size_t row, std::size_t col, std::size_t page) const {
    return values[row + rows * (col + cols * page)];
  }

  std::size_t rows, cols, pages;
  std::vector<std::complex<double>> values;
};

struct Config {
  // The panel. Port v + vertical * (h + horizontal * polarisation), as in 5G-LENA.
  unsigned vertical = 1, horizontal = 1, polarisations = 1;
  double resource_block_hz = 360e3;
  unsigned max_bits = 400;
  unsigned max_rank = 2;
  std::string token;       // empty if the service has none
  std::string saved_link;  // from Calibrate or a saved link's file; empty for a radio that is not calibrated
  unsigned panels = 1;     // each as above, with the panel's index slowest
  // The UE chooses the rank, whatever `max_rank` is, and reports only those layers' beams and their SINRs.
  bool ue_chooses_rank = false;
};

struct Feedback {
  MatrixArray precoder;  // [tx, rank, resource block], with total power 1 in each block that is in use
  unsigned bits;
  std::vector<double> sinr_db = {};  // one for each layer, if the UE chose the rank
};

struct Calibrated {
  std::string saved_link;  // for Config, and as it was there if nothing changed
  bool changed;
  double saving;  // the share of bits saved on UEs that were held out
  std::string summary;
};

// Has the BS service learn its radio from the channels of a few dozen UEs, on the blocks that all of them use.
// It takes seconds. Throws std::runtime_error with the service's explanation.
Calibrated Calibrate(const std::string& bs_address, const Config& config, const std::vector<MatrixArray>& channels,
                     const std::shared_ptr<grpc::ChannelCredentials>& credentials = grpc::InsecureChannelCredentials());

class Client {
 public:
  // `address` is the UE service's, which must forward to a BS.
  Client(const std::string& address, Config config,
         const std::shared_ptr<grpc::ChannelCredentials>& credentials = grpc::InsecureChannelCredentials());

  // `channel` is [rx, tx, resource block]. Blocks that are all zero are not in use; at least 12 must be.
  // `noise_var` is the noise at one UE antenna for transmit power 1, and decides the rank.
  // Throws std::runtime_error with the service's explanation.
  Feedback Report(const MatrixArray& channel, double noise_var) const;

 private:
  Config config_;
  std::unique_ptr<tap_services::v1::UeService::Stub> stub_;
  // The service's name for the saved link's calibration, once it has answered. A pointer keeps Client movable.
  std::unique_ptr<std::atomic<std::uint64_t>> calibration_ = std::make_unique<std::atomic<std::uint64_t>>(0);
};

}  // namespace tap
