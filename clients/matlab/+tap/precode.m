function [W, layers, sinrDb] = precode(link, report, varargin)
%PRECODE Eigenbeams from a report, as nrPDSCHPrecode takes them.
%   [W, LAYERS] = tap.precode(LINK, REPORT) gives W as layer x port x PRG, with total power 1 in each PRG.
%   Symbols, one column a layer, go out as symbols * W(:, :, prg), with no conjugation.
%   [W, LAYERS, SINRDB] also gives each layer's SINR, if the report was encoded with 'layers', 'auto'.
%
%   Name-value pairs:
%     'carrier', 'prgSize'  an nrCarrierConfig, or a struct with its NStartGrid and NSizeGrid, and the resource blocks
%                           in each PRG. The link's subcarriers must be spread evenly over the carrier's grid. PRGs
%                           count from common resource block 0, so those below the grid are zero.
%   The others are the parameters of /v1/precode, such as 'max_rank', 'noise_var' to choose the rank, and 'subband' for
%   groups of the link's subcarriers that count from its first (0 for one wideband precoder).
    parser = inputParser;
    parser.KeepUnmatched = true;
    parser.PartialMatching = false;
    parser.addParameter('carrier', []);
    parser.addParameter('prgSize', []);
    parser.parse(varargin{:});
    others = [fieldnames(parser.Unmatched), struct2cell(parser.Unmatched)]';
    [groups, below] = prgs(link, parser.Results.carrier, parser.Results.prgSize, isfield(parser.Unmatched, 'subband'));

    options = [{'scheme', 'svd', 'normalisation', 'total'}, groups, others(:)'];
    [body, header] = tap.internal.post(link, link.bs, 'precode', options, report.packed);
    W = permute(tap.internal.tensor(body, header('shape')), [3 2 1]);
    layers = header('rank');
    sinrDb = header('sinr-db');
    W = W(1:max(layers, 1), :, :);
    W = cat(3, zeros(size(W, 1), size(W, 2), below), W);
end

function [options, below] = prgs(link, carrier, prgSize, hasSubband)
%PRGS The options that make subbands of a carrier's PRGs, and the number of PRGs wholly below its grid.
    [options, below] = deal({}, 0);
    if isempty(carrier) && isempty(prgSize)
        return
    end
    if isempty(carrier) || isempty(prgSize) || hasSubband
        error('tap:invalid_argument', 'Give both carrier and prgSize, and leave subband out');
    end
    [start, prgSize] = deal(double(carrier.NStartGrid), double(prgSize));
    tones = [prgSize, mod(start, prgSize)] * double(link.subcarriers) / double(carrier.NSizeGrid);
    if any(tones ~= round(tones))
        error('tap:invalid_argument', 'The link''s %d subcarriers do not divide into PRGs of %d on this carrier', ...
              link.subcarriers, prgSize);
    end
    options = {'subband', tones(1), 'subband_offset', tones(2)};
    below = floor(start / prgSize);
end
