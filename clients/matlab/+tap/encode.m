function report = encode(link, H, varargin)
%ENCODE The report of a channel estimate.
%   REPORT = tap.encode(LINK, H) takes H as subcarrier x time x rx x port, evenly spaced in time and oldest first.
%   REPORT has the fields packed, bits, taps, nmseDb (the encoder's estimate) and targetMet.
%
%   Name-value pairs are the parameters of /v1/encode, such as 'target_nmse_db', 'max_bits', 'layers' and 'noise_var'.
    [body, options] = tap.internal.samples(link, H, 'time');
    [packed, header] = tap.internal.post(link, link.ue, 'encode', [options, varargin], body);
    report = struct('packed', packed, 'bits', header('bits'), 'taps', header('taps'), ...
                    'nmseDb', header('estimated-nmse-db'), 'targetMet', header('target-met'));
end
